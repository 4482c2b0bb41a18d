//! A queue's rules, free of I/O and of the clock. The actor feeds them events and carries out what they ask.

mod backlog;
mod batch;
mod broadcast;
mod cache;
mod consumers;
mod delays;
mod deliver;
mod expiry;
mod keys;
mod lanes;
mod leases;
mod limits;
mod moves;
mod polls;
mod publish;
mod reads;
mod retention;
mod returned;
mod revision;
mod schedule;
mod settle;
mod stream;
mod survey;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem::take;
use std::ops::{AddAssign, SubAssign};

use postern_protocol::death::{Death, Reason};
use postern_protocol::{QueueArguments, QueueKind, Timestamp};

use super::stats::{Levels, Totals};
use super::{AttachmentId, Delivery, DeliveryNumber};
use crate::{
    Changes, HandoffId, MoveProgress, Positions, PriorityState, QueueState, RowSummary, Seq,
};
pub use batch::BatchLimit;
use broadcast::Replay;
use consumers::{ConsumerKey, Consumers};
use delays::Delays;
pub use deliver::Fetched;
use keys::Keys;
use lanes::{Lane, Lanes};
use leases::Leases;
use polls::Polling;
pub use reads::{Found, Read};
use revision::Revision;
use schedule::Schedule;
use stream::Stream;

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// With its policy's.
    pub arguments: QueueArguments,
    /// The model for each dead letter's record. `None` if the queue has no target.
    pub death: Option<Death>,
    /// Consumers may still be on their way from the last owner.
    pub expects_consumers: bool,
    pub batch_limit: BatchLimit,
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
        (self.messages, self.bytes) = (
            self.messages.saturating_sub(1),
            self.bytes.saturating_sub(size.into()),
        );
    }
}

/// A message in flight.
struct Claim {
    holder: ConsumerKey,
    number: DeliveryNumber,
    /// By a consumer, before this delivery.
    was_seen: bool,
    summary: RowSummary,
}

pub struct Commit {
    pub state: QueueState,
    pub changes: Changes,
    /// To be counted once the commit has succeeded.
    pub totals: Totals,
}

pub struct Rules {
    pub setup: Setup,
    pub now: Timestamp,
    pub consumers: Consumers,
    /// A stream has no lanes, and makes no claims.
    stream: Option<Stream>,
    lanes: Lanes,
    in_flight: BTreeMap<Seq, Claim>,
    claims_made: DeliveryNumber,
    leases: Leases,
    polls: HashMap<AttachmentId, Polling>,
    /// The waiting polls that have had their deliveries in this round.
    served_polls: Vec<AttachmentId>,
    /// Returned messages that no client has seen.
    unseen: BTreeSet<Seq>,
    /// Broadcasts and a stream's deliveries, for which their consumers have been charged.
    outbox: VecDeque<(AttachmentId, Delivery)>,
    replay: Replay,
    expiry: Schedule,
    delays: Delays,
    keys: Keys,
    /// No key of a requeue lasts longer than this.
    requeue_keys_until: Timestamp,
    /// How many messages the purge that is under way has removed.
    purged: Option<u64>,
    revision: Revision,
    moves: Vec<MoveProgress>,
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
    pub fn new(state: &QueueState, setup: Setup) -> Self {
        let stream =
            (setup.arguments.kind == QueueKind::Stream).then(|| Stream::new(&state.positions));
        let mut rules = Self {
            now: Timestamp::default(),
            consumers: Consumers::new(setup.arguments.single_active_consumer),
            setup,
            lanes: Lanes::new(if stream.is_some() {
                &[]
            } else {
                &state.positions.priorities
            }),
            in_flight: BTreeMap::new(),
            claims_made: 0,
            leases: Leases::default(),
            polls: HashMap::new(),
            served_polls: Vec::new(),
            unseen: BTreeSet::new(),
            outbox: VecDeque::new(),
            replay: Replay::default(),
            expiry: Schedule::new(state.messages > 0 && stream.is_none()),
            stream,
            delays: Delays::new(state),
            keys: Keys::new(),
            requeue_keys_until: Timestamp::default(),
            purged: None,
            revision: Revision::default(),
            moves: state.positions.moves.clone(),
            polled_until: Timestamp::default(),
            incoming: Tally::default(),
            ready: Tally {
                messages: state.messages,
                bytes: state.bytes,
            },
            unacked: Tally::default(),
            dead: state.dead,
            version: state.version,
            committed_version: state.version,
            pending: Changes::default(),
            pending_bytes: 0,
            pending_totals: Totals::default(),
        };
        state
            .positions
            .leases
            .iter()
            .for_each(|lease| _ = rules.renew(*lease));
        rules
    }

    pub fn take_handoff(&mut self, id: HandoffId) {
        self.pending.taken.push(id);
    }

    pub fn has_changes(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn has_only_deletes(&self) -> bool {
        self.pending.only_deletes()
    }

    /// Only one commit may be under way. `is_last` promises that nothing more will be delivered.
    pub fn begin_commit(&mut self, is_last: bool) -> Commit {
        self.pending_bytes = 0;
        self.version += 1;
        if let Some(stream) = self
            .stream
            .as_mut()
            .filter(|_| !self.pending.inserts.is_empty())
        {
            self.pending.appended_at = Some(stream.take_append_time(self.now));
        }
        let lane_state = |lane: &Lane| PriorityState {
            first_seq: self
                .held_in(lane)
                .map(|summary| summary.seq)
                .fold(lane.backlog.start(), Seq::min),
            next_seq: lane.next_seq,
            unseen_seq: is_last.then_some(lane.unseen_seq),
        };
        let sum = |of: fn(&Tally) -> u64| {
            [self.incoming, self.ready, self.unacked]
                .iter()
                .map(of)
                .sum()
        };
        let state = QueueState {
            version: self.version,
            positions: Positions {
                priorities: self
                    .lanes
                    .iter()
                    .map(lane_state)
                    .chain(self.stream.iter().map(Stream::state))
                    .collect(),
                next_delay_number: self.delays.next_number,
                moves: self.moves.clone(),
                has_checked_cursors: true,
                leases: if is_last {
                    self.leases.all()
                } else {
                    Vec::new()
                },
                last_appended_at: self
                    .stream
                    .as_ref()
                    .map(|stream| stream.appended_at)
                    .unwrap_or_default(),
            },
            delayed: self.delays.count,
            messages: sum(|tally| tally.messages),
            bytes: sum(|tally| tally.bytes),
            dead: self.dead,
        };
        Commit {
            state,
            changes: take(&mut self.pending),
            totals: self.take_totals(),
        }
    }

    /// What has been counted that no commit will carry.
    pub fn take_totals(&mut self) -> Totals {
        take(&mut self.pending_totals)
    }

    /// Makes a commit's messages ready, which nothing else does.
    pub fn committed(&mut self, changes: Changes) {
        self.committed_version = self.version;
        changes
            .delayed
            .iter()
            .for_each(|delayed| self.delays.schedule.look_from(delayed.key));
        for row in changes.inserts {
            let summary = row.summary();
            self.incoming -= summary.size;
            self.ready += summary.size;
            self.note_expiry(&summary);
            match &mut self.stream {
                Some(stream) => stream.append(row.into()),
                None => self.lanes.of(row.seq).backlog.append(row.into()),
            }
            // It needs a row before it can be kept as dead.
            if self.is_spent(summary.failures)
                && self.take_out_of_turn(summary.seq, Some(summary)).is_some()
            {
                self.expel(summary, Reason::DeliveryLimit);
            }
        }
    }

    /// The lane's first message in flight, its first leased one, and its first returned one.
    fn held_in<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = &'a RowSummary> {
        let claimed = self
            .in_flight
            .range(lane.seqs())
            .next()
            .map(|(_, claim)| &claim.summary);
        claimed
            .into_iter()
            .chain(self.leases.within(lane.seqs()).next())
            .chain(lane.returned.first())
    }

    /// Whether no message is ready, or going to be.
    pub fn has_none_ready(&self) -> bool {
        self.ready.messages + self.incoming.messages + self.delays.count == 0
    }

    /// Whether the reads have shown that the database has more or fewer rows than this queue counts.
    pub fn is_miscounted(&self) -> bool {
        let has_read_all = self.lanes.iter().all(Lane::is_empty)
            && self
                .stream
                .as_ref()
                .is_none_or(|stream| stream.offsets.is_empty());
        let is_ready_miscounted = match self.ready.messages {
            0 => self
                .lanes
                .iter()
                .any(|lane| lane.backlog.has_rows_at_hand()),
            _ => has_read_all,
        };
        is_ready_miscounted
            || (self.delays.count > 0 && self.delays.is_exhausted(self.committed_version))
    }

    pub fn levels(&self) -> Levels {
        let oldest = |lane| {
            self.held_in(lane)
                .filter_map(|summary| summary.since)
                .chain(lane.backlog.oldest())
                .min()
        };
        Levels {
            ready: self.ready.messages,
            unacked: self.unacked.messages,
            delayed: self.delays.count,
            dead: self.dead,
            bytes: self.ready.bytes + self.unacked.bytes,
            consumers: self.consumers.count() as u64,
            oldest: self
                .lanes
                .iter()
                .filter_map(oldest)
                .min()
                .or_else(|| self.stream.as_ref()?.oldest.front()?.since),
        }
    }
}

#[cfg(test)]
mod tests;
