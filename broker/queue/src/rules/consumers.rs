//! Who gets the next message: of the consumers with a free slot, those with the highest priority take turns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use postern_protocol::native::FrameLimit;

use crate::{AttachmentId, ConsumerNumber, POLLER, Subscription, payload_weight};
use crate::{CachedRow, Payload, Seq};

/// How far past its credit a consumer may be sent what would otherwise be lost. Credit returns only as fast as
/// a session passes messages on, so a burst can use it up though the client is reading.
pub const OVERDRAFT: usize = 8 << 20;
/// How many broadcasts a consumer may hold beyond its prefetch.
const MAX_EXTRA_SLOTS: u32 = 65_536;

pub type ConsumerKey = (AttachmentId, ConsumerNumber);

struct Consumer {
    subscription: Subscription,
    unacked: u32,
    /// Bytes. It goes below zero, so that a message larger than the whole credit still passes.
    credit: i64,
    /// False while it waits to become the single active consumer.
    is_active: bool,
    arrival: u64,
}

impl Consumer {
    fn is_free(&self) -> bool {
        self.is_active && self.has_slot(0) && self.credit > 0
    }

    fn has_slot(&self, extra: u32) -> bool {
        self.unacked < self.subscription.terms.prefetch.saturating_add(extra)
    }

    fn can_overdraw(&self) -> bool {
        self.credit > -(OVERDRAFT as i64)
    }

    /// An outline gets the benefit of the doubt, until a session has read the message and found otherwise.
    fn fits(&self, message: &Payload) -> bool {
        self.subscription
            .terms
            .frames
            .is_none_or(|frames| match message.whole() {
                Some(message) => frames.admits(message),
                None => message.body_size() <= frames.max_size,
            })
    }

    fn charge(&mut self, message: &Payload) {
        self.unacked += 1;
        self.credit -= payload_weight(message) as i64;
    }
}

pub enum Taker {
    Found(ConsumerKey),
    /// Someone could take it, but not now.
    Busy,
    TooLargeForAll,
}

pub struct Consumers {
    has_single_active: bool,
    all: BTreeMap<ConsumerKey, Consumer>,
    /// Exactly the free ones with their priorities, next in turn first.
    turns: VecDeque<(i64, ConsumerKey)>,
    arrivals: u64,
    /// How many of them are waiting polls.
    polls: usize,
    /// The messages that have turned out too large for some frames.
    pub misfits: Vec<(Seq, FrameLimit)>,
}

impl Consumers {
    pub fn new(has_single_active: bool) -> Self {
        Self {
            has_single_active,
            all: BTreeMap::new(),
            turns: VecDeque::new(),
            arrivals: 0,
            polls: 0,
            misfits: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// A poll comes and goes without ending an auto-delete queue.
    pub fn lasting(&self) -> usize {
        self.all.len() - self.polls
    }

    pub fn has_lasting(&self) -> bool {
        self.lasting() > 0
    }

    pub fn keys(&self) -> Vec<ConsumerKey> {
        self.all.keys().copied().collect()
    }

    pub fn contains(&self, key: ConsumerKey) -> bool {
        self.all.contains_key(&key)
    }

    pub fn is_free(&self, key: ConsumerKey) -> bool {
        self.all.get(&key).is_some_and(Consumer::is_free)
    }

    pub fn any_free(&self) -> bool {
        !self.turns.is_empty()
    }

    /// How many messages could be delivered now, by prefetch alone.
    pub fn free_slots(&self) -> u64 {
        let free = self.turns.iter().filter_map(|(_, key)| self.all.get(key));
        free.map(|consumer| u64::from(consumer.subscription.terms.prefetch - consumer.unacked))
            .sum()
    }

    /// Adds a consumer, or changes its prefetch. Returns false if it or another would not be exclusive.
    pub fn subscribe(&mut self, attachment: AttachmentId, subscription: Subscription) -> bool {
        let key = (attachment, subscription.consumer);
        if self.all.contains_key(&key) {
            self.change(key, |consumer| consumer.subscription = subscription);
            return true;
        }
        let other = self.all.values().next();
        let is_shared = other.is_some() || self.has_single_active;
        if (subscription.terms.exclusive && is_shared)
            || other.is_some_and(|other| other.subscription.terms.exclusive)
        {
            return false;
        }
        let is_active = !self.has_single_active || other.is_none();
        self.arrivals += 1;
        self.polls += usize::from(key.1 == POLLER);
        let (credit, arrival) = (subscription.credit.into(), self.arrivals);
        self.all.insert(
            key,
            Consumer {
                subscription,
                unacked: 0,
                credit,
                is_active: false,
                arrival,
            },
        );
        self.change(key, |consumer| consumer.is_active = is_active);
        true
    }

    /// What they hold can still be settled.
    pub fn remove(&mut self, attachment: AttachmentId, numbers: RangeInclusive<ConsumerNumber>) {
        let keys = (attachment, *numbers.start())..=(attachment, *numbers.end());
        let removed: Vec<_> = self.all.extract_if(keys.clone(), |_, _| true).collect();
        self.polls -= removed.iter().filter(|(key, _)| key.1 == POLLER).count();
        if removed.iter().any(|(_, consumer)| consumer.is_free()) {
            self.turns.retain(|(_, key)| !keys.contains(key));
        }
        let rank = |consumer: &Consumer| {
            (
                consumer.is_active,
                consumer.subscription.terms.priority,
                Reverse(consumer.arrival),
            )
        };
        if self.has_single_active
            && let Some((next_owner, _)) =
                self.all.iter().max_by_key(|(_, consumer)| rank(consumer))
        {
            self.change(*next_owner, |consumer| consumer.is_active = true);
        }
    }

    /// A message `is_doomed` if it will be dropped unless it is taken now.
    pub fn take_turn(
        &mut self,
        CachedRow { seq, message, .. }: &CachedRow,
        is_doomed: bool,
    ) -> Taker {
        let is_misfit = |frames| self.misfits.contains(&(*seq, frames));
        let admits = |consumer: &Consumer| {
            consumer.is_active
                && !consumer.subscription.terms.frames.is_some_and(is_misfit)
                && consumer.fits(message)
        };
        let turn = self
            .turns
            .iter()
            .position(|(_, key)| self.all.get(key).is_some_and(admits));
        let Some((priority, key)) = turn.and_then(|turn| self.turns.remove(turn)) else {
            let able = self.all.iter_mut().filter(|(_, consumer)| admits(consumer));
            let can_take =
                |consumer: &Consumer| is_doomed && consumer.has_slot(0) && consumer.can_overdraw();
            return match able.max_by_key(|(_, each)| {
                (
                    can_take(each),
                    each.subscription.terms.priority,
                    each.credit,
                )
            }) {
                Some((key, consumer)) if can_take(consumer) => {
                    consumer.charge(message);
                    Taker::Found(*key)
                }
                Some(_) => Taker::Busy,
                None => Taker::TooLargeForAll,
            };
        };
        if let Some(consumer) = self.all.get_mut(&key) {
            consumer.charge(message);
            if consumer.is_free() {
                self.line_up(priority, key);
            }
        }
        Taker::Found(key)
    }

    pub fn charge_if_free(&mut self, key: ConsumerKey, message: &Payload) -> bool {
        self.charge_if(key, message, Consumer::is_free)
    }

    pub fn charge_beyond_prefetch(&mut self, key: ConsumerKey, message: &Payload) -> bool {
        self.charge_if(key, message, |each| {
            each.has_slot(MAX_EXTRA_SLOTS) && each.can_overdraw() && each.fits(message)
        })
    }

    fn charge_if(
        &mut self,
        key: ConsumerKey,
        message: &Payload,
        can_take: impl FnOnce(&Consumer) -> bool,
    ) -> bool {
        let takes = self.all.get(&key).is_some_and(can_take);
        if takes {
            self.change(key, |consumer| consumer.charge(message));
        }
        takes
    }

    pub fn free_slot(&mut self, key: ConsumerKey) {
        self.change(key, |consumer| {
            consumer.unacked = consumer.unacked.saturating_sub(1)
        });
    }

    pub fn add_credit(&mut self, key: ConsumerKey, bytes: usize, whole_credit: u32) {
        self.change(key, |consumer| {
            consumer.credit += bytes as i64;
            consumer.subscription.credit = whole_credit;
        });
    }

    pub fn whole_credit(&self, key: ConsumerKey) -> usize {
        self.all
            .get(&key)
            .map_or(0, |consumer| consumer.subscription.credit as usize)
    }

    fn change(&mut self, key: ConsumerKey, change: impl FnOnce(&mut Consumer)) {
        let Some(consumer) = self.all.get_mut(&key) else {
            return;
        };
        let was_free = consumer.is_free();
        change(consumer);
        match (
            was_free,
            consumer.is_free(),
            consumer.subscription.terms.priority,
        ) {
            (false, true, priority) => self.line_up(priority, key),
            (true, false, _) => self.turns.retain(|(_, other)| *other != key),
            _ => {}
        }
    }

    fn line_up(&mut self, priority: i64, key: ConsumerKey) {
        self.turns.insert(
            self.turns.partition_point(|(other, _)| *other >= priority),
            (priority, key),
        );
    }
}
