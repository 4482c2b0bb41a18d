//! Gives out the first ready message, to a consumer or to a client that fetches it.

use std::time::Duration;

use postern_protocol::death::Reason;

use super::Rules;
use super::consumers::{ConsumerKey, Taker};
use crate::queue::{AttachmentId, Delivery, NO_CONSUMER};
use crate::store::Row;

/// A client that has fetched one message is expected to fetch another within this time.
const POLLING_INTERVAL: Duration = Duration::from_secs(5);

pub enum Fetched {
    Message(Delivery),
    Nothing,
    /// Ask again after the next read.
    NotLoaded,
}

impl Rules {
    /// The next message in order, if it is in memory and a consumer can take it.
    pub fn next_delivery(&mut self) -> Option<(AttachmentId, Delivery)> {
        while self.consumers.any_free() && self.purged.is_none() {
            self.expire_head();
            match self.consumers.take_turn(&self.lanes.top()?.peek()?.message) {
                Taker::Found(key) => return self.pop_head().map(|row| (key.0, self.hand_over(row, key))),
                Taker::Busy => return None,
                Taker::TooLargeForAll if self.policy.expects_consumers => return None,
                Taker::TooLargeForAll => self.pop_head().map(|row| self.expel_too_large(&row))?,
            }
        }
        None
    }

    pub fn fetch(&mut self, attachment: AttachmentId) -> Fetched {
        self.polled_until = self.now.plus(POLLING_INTERVAL);
        self.shed();
        match self.pop_head() {
            Some(row) => Fetched::Message(self.hand_over(row, (attachment, NO_CONSUMER))),
            None if self.ready.messages > 0 && self.lanes.top().is_some() => Fetched::NotLoaded,
            None => Fetched::Nothing,
        }
    }

    /// `None` if there is no ready message, or the first is not in memory.
    pub(super) fn pop_head(&mut self) -> Option<Row> {
        let row = self.lanes.top()?.pop()?;
        self.ready -= row.stub().size;
        Some(row)
    }

    fn hand_over(&mut self, row: Row, holder: ConsumerKey) -> Delivery {
        let (stub, Row { seq, failures, message, .. }) = (row.stub(), row);
        let lane = self.lanes.of(seq);
        let redelivered = seq < lane.unseen_seq || message.may_be_second_copy();
        lane.unseen_seq = lane.unseen_seq.max(seq + 1);
        self.unacked += stub.size;
        self.in_flight.insert(seq, (holder, stub));
        Delivery { consumer: holder.1, seq, count: failures + 1, redelivered, message }
    }

    fn expel_too_large(&mut self, row: &Row) {
        self.pending_totals.too_large += 1;
        // Moving it again could go round a cycle of dead-letter queues for ever.
        if Reason::TooLarge.was_the_last_of(&row.message) {
            self.keep_as_dead(row.stub(), Reason::TooLarge);
        } else {
            self.expel(row.stub(), Reason::TooLarge);
        }
    }
}
