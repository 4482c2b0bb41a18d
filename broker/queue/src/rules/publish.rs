//! How a message comes in.

use postern_protocol::{Message, Timestamp};

use super::Rules;
use crate::{Admission, weight};
use crate::{Contents, Row};

impl Rules {
    /// Its key must be [known](Self::knows_key).
    pub fn publish(&mut self, message: Message) -> Admission {
        let (handling, key) = (message.handling(), self.key_of(&message));
        if key.is_some_and(|key| self.has_seen(key)) {
            self.pending_totals.deduplicated += 1;
            return Admission::Duplicate;
        }
        if !handling.is_broadcast && self.refuses(&message) {
            return Admission::Refused;
        }
        key.into_iter().for_each(|key| self.remember(key));
        self.pending_totals.published += u64::from(!handling.is_broadcast);
        if handling.is_broadcast {
            self.broadcast(message);
        } else if handling.delay.is_zero() {
            self.enqueue_new(message);
        } else {
            // Even if it is due already, since it must not overtake those that were due before it.
            let due_at = message.due_at();
            self.postpone(Contents::AtHand(message), due_at, 0, None);
        }
        Admission::Taken
    }

    /// For a refused message whose publisher cannot be told.
    pub fn keep_undelivered(&mut self, message: Message) {
        self.pending_bytes += weight(&message);
        self.pending.undelivered.push(message);
    }

    /// Its time to live counts from now, unless its publisher has fixed the end.
    pub(super) fn enqueue_new(&mut self, message: Message) {
        let (arguments, from_now) = (&self.setup.arguments, |ttl| self.now.plus(ttl));
        let own = message
            .basic_properties()
            .time_to_live()
            .filter(|_| self.stream.is_none());
        let own = own.map(|ttl| message.fixed_expiry().unwrap_or(from_now(ttl)));
        let general = arguments
            .message_ttl
            .filter(|_| own.is_none() || !arguments.is_topic)
            .map(from_now);
        self.enqueue(message, 0, own.into_iter().chain(general).min());
    }

    pub(super) fn enqueue(
        &mut self,
        message: Message,
        failures: u32,
        expires_at: Option<Timestamp>,
    ) {
        let seq = match (&mut self.stream, self.setup.arguments.max_priority) {
            (Some(stream), _) => stream.take_offset(),
            (None, 0) => self.lanes.at(0).take_seq(),
            (None, top) => {
                let priority = message
                    .basic_properties()
                    .priority
                    .unwrap_or(self.setup.arguments.default_priority);
                self.lanes.at(priority.min(top)).take_seq()
            }
        };
        self.incoming += message.body().len() as u32;
        self.pending_bytes += weight(&message);
        self.pending.inserts.push(Row {
            seq,
            failures,
            expires_at,
            message,
        });
    }
}
