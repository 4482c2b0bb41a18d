//! What keeps a queue short: its length limits, which count ready messages only, and purging.

use postern_protocol::death::Reason;
use postern_protocol::{Message, Overflow};

use super::lanes::Lane;
use super::{Rules, Tally};
use crate::Capacity;
use crate::Contents;

impl Rules {
    /// Returns true if the queue is full and turns the message away.
    pub(super) fn refuses(&mut self, message: &Message) -> bool {
        if !self.is_full_for(message) {
            return false;
        }
        self.pending_totals.refused += 1;
        if self.setup.arguments.overflow == Overflow::RejectPublishDlx {
            self.post_dead_letter(Contents::AtHand(message.clone()), Reason::MaxLength, 0);
        }
        true
    }

    pub(super) fn is_full_for(&self, message: &Message) -> bool {
        let is_full = |takers| {
            let mut waiting = self.waiting(takers);
            waiting += message.body().len() as u32;
            // Delayed messages keep out only more of their kind.
            waiting.messages += if message.handling().delay.is_zero() {
                0
            } else {
                self.delays.count
            };
            self.exceeds_limit(waiting)
        };
        // Counting the takers walks all consumers, so it comes last.
        self.setup.arguments.overflow != Overflow::DropHead
            && is_full(0)
            && (self.ready.messages > 0 || is_full(self.consumers.free_slots()))
    }

    /// What waits, apart from the messages that `takers` will take straight from their commit.
    fn waiting(&self, takers: u64) -> Tally {
        let Tally { messages, bytes } = self.incoming;
        let left = messages.saturating_sub(takers);
        let left_bytes = if left == messages {
            bytes
        } else {
            bytes / messages * left
        };
        Tally {
            messages: self.ready.messages + left,
            bytes: self.ready.bytes + left_bytes,
        }
    }

    pub fn capacity(&self) -> Capacity {
        let (arguments, waiting) = (&self.setup.arguments, self.waiting(0));
        let refuses = arguments.overflow != Overflow::DropHead;
        let left = |limit: Option<u64>, used| {
            limit
                .filter(|_| refuses)
                .map_or(u64::MAX, |limit| limit.saturating_sub(used))
        };
        Capacity {
            messages: left(arguments.max_length, waiting.messages),
            bytes: left(arguments.max_length_bytes, waiting.bytes),
        }
    }

    pub(super) fn exceeds_limit(&self, waiting: Tally) -> bool {
        let arguments = &self.setup.arguments;
        arguments
            .max_length
            .is_some_and(|limit| waiting.messages > limit)
            || arguments
                .max_length_bytes
                .is_some_and(|limit| waiting.bytes > limit)
    }

    pub(super) fn may_drop_head(&self) -> bool {
        let arguments = &self.setup.arguments;
        arguments.overflow == Overflow::DropHead
            && arguments
                .max_length
                .or(arguments.max_length_bytes)
                .is_some()
    }

    pub(super) fn sheds_lowest(&self) -> bool {
        self.setup.arguments.is_topic && self.may_drop_head()
    }

    /// Whether the queue is too long, and must read its first messages before it can drop them.
    pub fn is_overflowing(&self) -> bool {
        self.may_drop_head()
            && self.exceeds_limit(self.ready)
            && self.lanes.iter().any(|lane| !lane.is_empty())
    }

    /// Drops from the head what has expired or is over the limit. Consumers should have had their turn.
    pub fn shed(&mut self) {
        self.lanes
            .iter_mut()
            .for_each(|lane| lane.fresh_seq = lane.backlog.end());
        self.dismiss_served_polls();
        self.end_overdue_leases();
        self.apply_retention();
        self.expire_head();
        while self.is_overflowing()
            && let Some(row) = if self.sheds_lowest() {
                self.lanes.bottom()
            } else {
                self.lanes.top()
            }
            .and_then(Lane::pop)
        {
            self.ready -= row.summary().size;
            self.expel(row.summary(), Reason::MaxLength);
            self.expire_head();
        }
    }

    /// Removes the ready and delayed messages that are known. Returns how many went, once no more must be read.
    pub fn purge(&mut self) -> Option<u64> {
        self.purged.get_or_insert(0);
        while let Some(lane) = self.lanes.top() {
            let first_returned = lane.returned.first().map(|summary| summary.seq);
            if !self.may_remove_more() {
                return None;
            }
            let summary = match first_returned {
                Some(seq) => self.take_out_of_turn(seq, None)?,
                None => self.pop_head()?.summary(),
            };
            self.count_purged();
            self.delete(summary.seq, summary.stored_bytes());
        }
        self.purged
            .take_if(|_| self.delays.is_exhausted(self.committed_version))
    }

    pub(super) fn count_purged(&mut self) {
        self.purged = self.purged.map(|count| count + 1);
        self.pending_totals.purged += 1;
    }
}
