//! A broadcast goes to every present consumer, ahead of what is stored, and is never stored itself.

use postern_protocol::Message;

use super::Rules;
use super::consumers::{ConsumerKey, OVERDRAFT};
use crate::Payload;
use crate::{Delivery, DeliveryKind, weight};

/// The broadcasts since a takeover, for the consumers that are still on their way from the last owner.
#[derive(Default)]
pub struct Replay {
    messages: Vec<Message>,
    bytes: usize,
}

impl Rules {
    pub(super) fn broadcast(&mut self, message: Message) {
        self.pending_totals.broadcasts += 1;
        self.consumers
            .keys()
            .into_iter()
            .for_each(|key| self.broadcast_to(key, &message));
        if self.setup.expects_consumers && self.replay.bytes < OVERDRAFT {
            self.replay.bytes += weight(&message);
            self.replay.messages.push(message);
        }
    }

    /// For one that the node has no memory for.
    pub fn miss_broadcast(&mut self) {
        self.pending_totals.broadcasts += 1;
        self.pending_totals.missed_broadcasts += self.consumers.count() as u64;
    }

    pub(super) fn replay_broadcasts(&mut self, key: ConsumerKey) {
        self.replay
            .messages
            .clone()
            .iter()
            .for_each(|message| self.broadcast_to(key, message));
    }

    pub fn stop_expecting_consumers(&mut self) {
        // The earlier owner may have left some.
        self.expect_requeue_keys();
        (self.setup.expects_consumers, self.replay) = Default::default();
    }

    fn broadcast_to(&mut self, key: ConsumerKey, message: &Message) {
        let message = Payload::Whole(message.clone());
        if self.consumers.charge_beyond_prefetch(key, &message) {
            self.outbox.push_back((
                key.0,
                Delivery::unclaimed(DeliveryKind::Broadcast, key.1, 0, message),
            ));
        } else {
            self.pending_totals.missed_broadcasts += 1;
        }
    }
}
