//! Who gets the next message: consumers with a free slot take turns.

use std::collections::{BTreeMap, VecDeque};

use postern_protocol::Message;

use crate::queue::{AttachmentId, ConsumerNumber, Subscription, weight};

pub type ConsumerKey = (AttachmentId, ConsumerNumber);

struct Consumer {
    subscription: Subscription,
    unacked: u32,
    /// Bytes. It goes below zero, so that a message larger than the whole credit still passes.
    credit: i64,
}

impl Consumer {
    fn is_free(&self) -> bool {
        self.unacked < self.subscription.prefetch && self.credit > 0
    }
}

pub enum Taker {
    Found(ConsumerKey),
    /// Someone could take it, but not now.
    Busy,
    TooLargeForAll,
}

#[derive(Default)]
pub struct Consumers {
    all: BTreeMap<ConsumerKey, Consumer>,
    /// Exactly the free ones, next in turn first.
    turns: VecDeque<ConsumerKey>,
}

impl Consumers {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn any_free(&self) -> bool {
        !self.turns.is_empty()
    }

    pub fn add(&mut self, attachment: AttachmentId, subscription: Subscription) {
        let key = (attachment, subscription.consumer);
        self.all.entry(key).or_insert_with(|| {
            self.turns.push_back(key);
            Consumer { subscription, unacked: 0, credit: subscription.credit.into() }
        });
    }

    pub fn remove_where(&mut self, leaves: impl Fn(&ConsumerKey) -> bool) {
        self.all.retain(|key, _| !leaves(key));
        self.turns.retain(|key| !leaves(key));
    }

    pub fn take_turn(&mut self, message: &Message) -> Taker {
        let admits = |consumer: &Consumer| consumer.subscription.frames.admits(message);
        let turn = self.turns.iter().position(|key| self.all.get(key).is_some_and(admits));
        let Some(key) = turn.and_then(|turn| self.turns.remove(turn)) else {
            return if self.all.values().any(admits) { Taker::Busy } else { Taker::TooLargeForAll };
        };
        if let Some(consumer) = self.all.get_mut(&key) {
            consumer.unacked += 1;
            consumer.credit -= weight(message) as i64;
            self.turns.extend(consumer.is_free().then_some(key));
        }
        Taker::Found(key)
    }

    pub fn free_slot(&mut self, key: ConsumerKey) {
        self.relieve(key, |consumer| consumer.unacked = consumer.unacked.saturating_sub(1));
    }

    pub fn add_credit(&mut self, key: ConsumerKey, bytes: usize) {
        self.relieve(key, |consumer| consumer.credit += bytes as i64);
    }

    fn relieve(&mut self, key: ConsumerKey, change: impl FnOnce(&mut Consumer)) {
        let Some(consumer) = self.all.get_mut(&key) else { return };
        let was_free = consumer.is_free();
        change(consumer);
        self.turns.extend((consumer.is_free() && !was_free).then_some(key));
    }
}
