//! Deliveries that put no message in flight: broadcasts, and what a stream's readers get.
//! A broadcast goes to every present consumer, ahead of what is stored, and is never stored itself.

use std::collections::VecDeque;

use postern_protocol::Message;

use super::batch::Batch;
use super::consumers::{ConsumerKey, Consumers, OVERDRAFT};
use crate::{AttachmentId, Delivery, DeliveryKind, Payload, Seq, weight};

#[derive(Default)]
pub struct Untracked {
    /// Their consumers have been charged for them.
    deliveries: VecDeque<(AttachmentId, Delivery)>,
    /// The broadcasts since a takeover, for the consumers that are still on their way from the last owner.
    replay: Vec<Message>,
    replay_bytes: usize,
    /// The broadcasts that those who watch the queue have yet to be shown.
    pub unshown: Vec<Message>,
}

impl Untracked {
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    pub fn push(&mut self, to: ConsumerKey, kind: DeliveryKind, seq: Seq, message: Payload) {
        let delivery = Delivery {
            consumer: to.1,
            seq,
            count: 1,
            redelivered: message.may_be_second_copy(),
            expires_at: None,
            kind,
            message,
        };
        self.deliveries.push_back((to.0, delivery));
    }

    pub fn pop(&mut self) -> Option<(AttachmentId, Delivery)> {
        self.deliveries.pop_front()
    }

    pub fn broadcast(&mut self, message: &Message, consumers: &mut Consumers, batch: &mut Batch) {
        batch.totals.broadcasts += 1;
        self.unshown.push(message.clone());
        for key in consumers.keys() {
            batch.totals.missed_broadcasts += self.offer(key, message, consumers);
        }
    }

    pub fn keep_for_replay(&mut self, message: Message) {
        if self.replay_bytes < OVERDRAFT {
            self.replay_bytes += weight(&message);
            self.replay.push(message);
        }
    }

    pub fn replay(&mut self, to: ConsumerKey, consumers: &mut Consumers, batch: &mut Batch) {
        for message in self.replay.clone() {
            batch.totals.missed_broadcasts += self.offer(to, &message, consumers);
        }
    }

    pub fn forget_replay(&mut self) {
        self.replay = Vec::new();
        self.replay_bytes = 0;
    }

    /// Returns how many consumers have missed the broadcast: none, or this one.
    fn offer(&mut self, to: ConsumerKey, message: &Message, consumers: &mut Consumers) -> u64 {
        let message = Payload::Whole(message.clone());
        let is_taken = consumers.charge_beyond_prefetch(to, &message);
        if is_taken {
            self.push(to, DeliveryKind::Broadcast, 0, message);
        }
        u64::from(!is_taken)
    }
}
