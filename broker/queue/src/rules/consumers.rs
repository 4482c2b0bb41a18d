//! The consumers, and whose turn it is: of those with a free slot, the ones with the highest priority take turns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use crate::{AttachmentId, ConsumerNumber, POLLER, Payload, Subscription, Terms, payload_weight};

/// How far past its credit a consumer may be sent what would otherwise be lost. Credit returns only as fast as
/// a session passes messages on, so a burst can use it up though the client is reading.
pub const OVERDRAFT: usize = 8 << 20;
/// How many broadcasts a consumer may hold beyond its prefetch.
const MAX_EXTRA_SLOTS: u32 = 65_536;

pub type ConsumerKey = (AttachmentId, ConsumerNumber);

struct Consumer {
    terms: Terms,
    /// What its credit is while it holds nothing.
    whole_credit: u32,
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
        self.unacked < self.terms.prefetch.saturating_add(extra)
    }

    fn can_overdraw(&self) -> bool {
        self.credit > -(OVERDRAFT as i64)
    }

    /// An outline is taken to fit, until a session has read the message and found otherwise.
    fn fits(&self, message: &Payload) -> bool {
        self.terms.frames.is_none_or(|limit| match message.whole() {
            Some(message) => limit.admits(message),
            None => message.body_size() <= limit.max_bytes(),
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

#[derive(Default)]
pub struct Consumers {
    has_single_active: bool,
    /// Boxed, since most have one, and a node of the map has room for eleven.
    all: BTreeMap<ConsumerKey, Box<Consumer>>,
    /// Exactly the free ones with their priorities, next in turn first.
    turns: VecDeque<(i64, ConsumerKey)>,
    arrivals: u64,
    /// How many of them are waiting polls.
    polls: usize,
    /// Of all of them together.
    prefetch: u64,
    /// What the consumers hold that are about to resume.
    held_ahead: BTreeMap<ConsumerKey, u32>,
    /// The single active consumer, until its session has been told.
    activated: Option<ConsumerKey>,
}

impl Consumers {
    pub fn new(has_single_active: bool) -> Self {
        Self {
            has_single_active,
            ..Self::default()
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

    pub fn prefetch(&self) -> u64 {
        self.prefetch
    }

    pub fn take_activated(&mut self) -> Option<ConsumerKey> {
        self.activated.take()
    }

    pub fn keys(&self) -> Vec<ConsumerKey> {
        self.all.keys().copied().collect()
    }

    pub fn contains(&self, key: ConsumerKey) -> bool {
        self.all.contains_key(&key)
    }

    pub fn is_free(&self, key: ConsumerKey) -> bool {
        self.all
            .get(&key)
            .is_some_and(|consumer| consumer.is_free())
    }

    pub fn any_free(&self) -> bool {
        !self.turns.is_empty()
    }

    /// How many messages could be delivered now, by prefetch alone.
    pub fn free_slots(&self) -> u64 {
        let free = self.turns.iter().filter_map(|(_, key)| self.all.get(key));
        free.map(|consumer| u64::from(consumer.terms.prefetch - consumer.unacked))
            .sum()
    }

    /// Adds a consumer, or changes its prefetch. Returns false if it or another would not be exclusive.
    pub fn subscribe(&mut self, attachment: AttachmentId, subscription: Subscription) -> bool {
        let key = (attachment, subscription.consumer);
        if let Some(known) = self.all.get(&key) {
            self.prefetch -= u64::from(known.terms.prefetch);
            self.prefetch += u64::from(subscription.terms.prefetch);
            self.change(key, |consumer| {
                consumer.terms = subscription.terms;
                consumer.whole_credit = subscription.credit;
            });
            return true;
        }
        let other = self.all.values().next();
        let is_shared = other.is_some() || self.has_single_active;
        let is_taken = other.is_some_and(|other| other.terms.exclusive);
        if is_taken || (subscription.terms.exclusive && is_shared) {
            return false;
        }
        let is_active = !self.has_single_active || other.is_none();
        self.arrivals += 1;
        self.prefetch += u64::from(subscription.terms.prefetch);
        self.polls += usize::from(key.1 == POLLER);
        let consumer = Consumer {
            terms: subscription.terms,
            whole_credit: subscription.credit,
            unacked: self.held_ahead.remove(&key).unwrap_or(0),
            credit: subscription.credit.into(),
            is_active: false,
            arrival: self.arrivals,
        };
        self.all.insert(key, consumer.into());
        if is_active {
            self.activate(key);
        }
        true
    }

    /// A consumer that is still here under an earlier attachment keeps its standing among the others.
    pub fn transfer(&mut self, from: AttachmentId, to: AttachmentId, subscription: Subscription) {
        let earlier = (from, subscription.consumer);
        let key = (to, subscription.consumer);
        let Some(mut consumer) = self.all.remove(&earlier) else {
            return;
        };
        self.turns.retain(|(_, other)| *other != earlier);
        consumer.unacked = self.held_ahead.remove(&key).unwrap_or(0);
        consumer.credit = subscription.credit.into();
        let was_active = std::mem::take(&mut consumer.is_active);
        self.all.insert(key, consumer);
        if was_active {
            self.activate(key);
        }
    }

    /// What is left was fetched, or its consumer has been cancelled.
    pub fn forget_held_ahead(&mut self, attachment: AttachmentId) {
        let keys = (attachment, 0)..=(attachment, POLLER);
        self.held_ahead.extract_if(keys, |_, _| true).for_each(drop);
    }

    fn activate(&mut self, key: ConsumerKey) {
        self.change(key, |consumer| consumer.is_active = true);
        self.activated = self.has_single_active.then_some(key);
    }

    /// What they hold can still be settled.
    pub fn remove(&mut self, attachment: AttachmentId, numbers: RangeInclusive<ConsumerNumber>) {
        let keys = (attachment, *numbers.start())..=(attachment, *numbers.end());
        let removed: Vec<_> = self.all.extract_if(keys.clone(), |_, _| true).collect();
        self.polls -= removed.iter().filter(|(key, _)| key.1 == POLLER).count();
        let prefetches = removed
            .iter()
            .map(|(_, each)| u64::from(each.terms.prefetch));
        self.prefetch -= prefetches.sum::<u64>();
        if removed.iter().any(|(_, consumer)| consumer.is_free()) {
            self.turns.retain(|(_, key)| !keys.contains(key));
        }
        let rank = |each: &Consumer| (each.is_active, each.terms.priority, Reverse(each.arrival));
        if self.has_single_active
            && let Some((key, next)) = self.all.iter().max_by_key(|(_, each)| rank(each))
            && !next.is_active
        {
            self.activate(*key);
        }
    }

    /// Charges the next consumer that `suits` the message. It `is_doomed` if it will be dropped unless it is taken now.
    pub fn take_turn(
        &mut self,
        message: &Payload,
        is_doomed: bool,
        suits: impl Fn(&Terms) -> bool,
    ) -> Taker {
        let admits = |each: &Consumer| each.is_active && suits(&each.terms) && each.fits(message);
        let is_able = |(_, key): &(_, _)| self.all.get(key).is_some_and(|each| admits(each));
        let turn = self.turns.iter().position(is_able);
        let Some((priority, key)) = turn.and_then(|turn| self.turns.remove(turn)) else {
            let able = self.all.iter_mut().filter(|(_, consumer)| admits(consumer));
            let can_take = |each: &Consumer| is_doomed && each.has_slot(0) && each.can_overdraw();
            let rank = |each: &Consumer| (can_take(each), each.terms.priority, each.credit);
            return match able.max_by_key(|(_, each)| rank(each)) {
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
        let takes = self.is_free(key);
        if takes {
            self.change(key, |consumer| consumer.charge(message));
        }
        takes
    }

    pub fn charge_beyond_prefetch(&mut self, key: ConsumerKey, message: &Payload) -> bool {
        let is_able = |each: &Consumer| {
            each.has_slot(MAX_EXTRA_SLOTS) && each.can_overdraw() && each.fits(message)
        };
        let takes = self.all.get(&key).is_some_and(|each| is_able(each));
        if takes {
            self.change(key, |consumer| consumer.charge(message));
        }
        takes
    }

    /// For a consumer that is about to resume.
    pub fn use_slot(&mut self, key: ConsumerKey) {
        *self.held_ahead.entry(key).or_default() += 1;
    }

    pub fn free_slot(&mut self, key: ConsumerKey) {
        if let Some(held) = self.held_ahead.get_mut(&key) {
            *held = held.saturating_sub(1);
        }
        self.change(key, |each| each.unacked = each.unacked.saturating_sub(1));
    }

    pub fn add_credit(&mut self, key: ConsumerKey, bytes: usize, whole_credit: u32) {
        self.change(key, |consumer| {
            consumer.credit += bytes as i64;
            consumer.whole_credit = whole_credit;
        });
    }

    pub fn whole_credit(&self, key: ConsumerKey) -> usize {
        let consumer = self.all.get(&key);
        consumer.map_or(0, |consumer| consumer.whole_credit as usize)
    }

    fn change(&mut self, key: ConsumerKey, change: impl FnOnce(&mut Consumer)) {
        let Some(consumer) = self.all.get_mut(&key) else {
            return;
        };
        let was_free = consumer.is_free();
        change(consumer);
        let priority = consumer.terms.priority;
        match (was_free, consumer.is_free()) {
            (false, true) => self.line_up(priority, key),
            (true, false) => self.turns.retain(|(_, other)| *other != key),
            _ => {}
        }
    }

    fn line_up(&mut self, priority: i64, key: ConsumerKey) {
        let place = self.turns.partition_point(|(other, _)| *other >= priority);
        self.turns.insert(place, (priority, key));
    }
}
