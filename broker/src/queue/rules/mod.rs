//! A queue's rules, free of I/O and of the clock. The actor feeds them events and carries out what they ask.

mod backlog;
mod consumers;
mod deliver;
mod expiry;
mod lanes;
mod limits;
mod reads;
mod returned;
mod settle;

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::{AddAssign, SubAssign};

use postern_protocol::death::Death;
use postern_protocol::{Message, QueueArguments, Timestamp};

use super::stats::{Levels, Totals};
use super::weight;
use crate::store::{Changes, HandoffId, LaneState, QueueState, Row, Seq, Stub, priority_of};
use consumers::{ConsumerKey, Consumers};
pub use deliver::Fetched;
use expiry::Expiry;
use lanes::{Lane, Lanes};
pub use reads::{Found, Read};

/// A commit takes no more once it is this large.
const MAX_BATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub arguments: QueueArguments,
    pub delivery_limit: Option<u32>,
    /// The model for each dead letter's record. `None` if the queue has no target.
    pub death: Option<Death>,
    /// Consumers with larger frames may still be on their way from the last owner.
    pub expects_consumers: bool,
}

/// Some messages, and the size of their bodies.
#[derive(Clone, Copy, Default)]
struct Tally {
    messages: u64,
    bytes: u64,
}

impl AddAssign<u32> for Tally {
    fn add_assign(&mut self, size: u32) {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + u64::from(size));
    }
}

impl SubAssign<u32> for Tally {
    fn sub_assign(&mut self, size: u32) {
        (self.messages, self.bytes) =
            (self.messages.saturating_sub(1), self.bytes.saturating_sub(size.into()));
    }
}

pub struct Commit {
    pub state: QueueState,
    pub changes: Changes,
    /// To be counted once the commit has succeeded.
    pub totals: Totals,
}

pub struct Rules {
    pub policy: Policy,
    pub now: Timestamp,
    pub consumers: Consumers,
    lanes: Lanes,
    in_flight: BTreeMap<Seq, (ConsumerKey, Stub)>,
    expiry: Expiry,
    /// How many messages the purge that is under way has removed.
    purged: Option<u64>,
    /// Until then the queue keeps messages at hand for those who fetch them one by one.
    polled_until: Timestamp,
    /// Taken and not yet committed.
    incoming: Tally,
    ready: Tally,
    unacked: Tally,
    dead: u64,
    /// The last commit that began, and the last that succeeded.
    version: u64,
    committed_version: u64,
    pending: Changes,
    pending_bytes: usize,
    pending_totals: Totals,
}

impl Rules {
    pub fn new(state: &QueueState, policy: Policy) -> Self {
        Self {
            now: Timestamp::default(),
            consumers: Consumers::new(policy.arguments.single_active_consumer),
            policy,
            lanes: Lanes::new(&state.lanes),
            in_flight: BTreeMap::new(),
            expiry: Expiry::new(state.messages > 0),
            purged: None,
            polled_until: Timestamp::default(),
            incoming: Tally::default(),
            ready: Tally { messages: state.messages, bytes: state.bytes },
            unacked: Tally::default(),
            dead: state.dead,
            version: state.version,
            committed_version: state.version,
            pending: Changes::default(),
            pending_bytes: 0,
            pending_totals: Totals::default(),
        }
    }

    pub fn batch_has_room(&self) -> bool {
        self.pending_bytes < MAX_BATCH_BYTES
    }

    /// Returns false if the queue is full and turns the message away.
    pub fn publish(&mut self, message: Message) -> bool {
        let Some(message) = self.admit(message) else { return false };
        let (properties, arguments) = (message.basic_properties(), &self.policy.arguments);
        let time_to_live = properties.time_to_live().into_iter().chain(arguments.message_ttl).min();
        let lane = self.lanes.at(properties.priority.unwrap_or(0).min(arguments.max_priority));
        let (seq, expires_at) = (lane.next_seq, time_to_live.map(|ttl| self.now.plus(ttl)));
        lane.next_seq += 1;
        self.incoming += message.body().len() as u32;
        self.pending_bytes += weight(&message);
        self.pending_totals.published += 1;
        self.pending.inserts.push(Row { seq, failures: 0, expires_at, message });
        true
    }

    pub fn take_handoff(&mut self, id: HandoffId) {
        self.pending.taken.push(id);
    }

    pub fn has_changes(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Only one commit may be under way. `is_last` promises that nothing more will be delivered.
    pub fn begin_commit(&mut self, is_last: bool) -> Commit {
        self.pending_bytes = 0;
        self.version += 1;
        let lane_state = |lane: &Lane| LaneState {
            first_seq: self.held_in(lane).map(|stub| stub.seq).fold(lane.backlog.start(), Seq::min),
            next_seq: lane.next_seq,
            unseen_seq: is_last.then_some(lane.unseen_seq),
        };
        let sum = |of: fn(&Tally) -> u64| [self.incoming, self.ready, self.unacked].iter().map(of).sum();
        let state = QueueState {
            version: self.version,
            lanes: self.lanes.iter().map(lane_state).collect(),
            messages: sum(|tally| tally.messages),
            bytes: sum(|tally| tally.bytes),
            dead: self.dead,
        };
        Commit { state, changes: take(&mut self.pending), totals: self.take_totals() }
    }

    /// What has been counted that no commit will carry.
    pub fn take_totals(&mut self) -> Totals {
        take(&mut self.pending_totals)
    }

    /// Makes a commit's messages ready, which nothing else does.
    pub fn committed(&mut self, inserts: Vec<Row>) {
        self.committed_version = self.version;
        for row in inserts {
            let stub = row.stub();
            self.incoming -= stub.size;
            self.ready += stub.size;
            self.expiry.note(&stub);
            self.lanes.of(row.seq).backlog.append(row);
        }
    }

    /// The lane's first message in flight, and its first returned one.
    fn held_in<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = &'a Stub> {
        let seqs = LaneState::unused(priority_of(lane.next_seq)).first_seq..lane.next_seq;
        self.in_flight.range(seqs).next().map(|(_, (_, stub))| stub).into_iter().chain(lane.returned.first())
    }

    /// Whether no message is ready, or about to be.
    pub fn has_none_ready(&self) -> bool {
        self.ready.messages + self.incoming.messages == 0
    }

    pub fn levels(&self) -> Levels {
        let oldest =
            |lane| self.held_in(lane).filter_map(|stub| stub.created_at).chain(lane.backlog.oldest()).min();
        Levels {
            ready: self.ready.messages,
            unacked: self.unacked.messages,
            dead: self.dead,
            bytes: self.ready.bytes + self.unacked.bytes,
            consumers: self.consumers.count() as u64,
            oldest: self.lanes.iter().filter_map(oldest).min(),
        }
    }
}

#[cfg(test)]
mod tests;
