//! A session's unanswered requests, in the order that they came.

use std::collections::VecDeque;

use postern_memory::release_if_idle;
use postern_protocol::{Message, Timestamp};
use postern_queue::{Fate, weight};

use crate::session::attachments::{Call, RequestId};
use crate::session::delivery::ClientDelivery;
use crate::session::error::SessionError;

/// What a request costs in memory, beside its message.
const REQUEST_WEIGHT: usize = 384;

/// A larger message takes many reads to arrive, so it is sure to have memory of its own until its commit.
const RESERVED_FROM_BYTES: usize = 1 << 20;

pub fn publish_weight(message: &Message) -> usize {
    REQUEST_WEIGHT + weight(message)
}

#[derive(Clone, Copy, Default)]
pub struct Copies {
    /// How many queues have the message.
    pub queues: u32,
    /// How many of them had its key already, and stored nothing.
    pub duplicates: u32,
}

pub enum Done {
    Published(Copies),
    Settled(Fate),
    Fetched {
        handed: Option<Box<ClientDelivery>>,
        left: u64,
    },
    Counted(u64),
    /// A subscription or a cancellation has reached the queue.
    Noted,
}

pub type Outcome = Result<Done, SessionError>;

struct Slot<T> {
    token: T,
    weight: usize,
    /// Set for a publish.
    published_at: Option<Timestamp>,
    /// How many queues, or steps on the way to them, have yet to report.
    awaited: usize,
    outcome: Outcome,
}

impl<T> Slot<T> {
    fn unreserved_bytes(&self) -> usize {
        if self.weight < RESERVED_FROM_BYTES {
            self.weight
        } else {
            0
        }
    }

    fn is_open_publish(&self) -> bool {
        self.awaited > 0 && self.published_at.is_some()
    }
}

pub struct Ledger<T> {
    pub is_mandatory: fn(&T) -> bool,
    slots: VecDeque<Slot<T>>,
    first: u64,
    /// Every publish before this request has finished.
    published_before: u64,
    publishes: usize,
    bytes: usize,
    unreserved_bytes: usize,
}

impl<T> Ledger<T> {
    pub fn new() -> Self {
        Self {
            is_mandatory: |_| false,
            slots: VecDeque::new(),
            first: 0,
            published_before: 0,
            publishes: 0,
            bytes: 0,
            unreserved_bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn publishes(&self) -> usize {
        self.publishes
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn unreserved_bytes(&self) -> usize {
        self.unreserved_bytes
    }

    /// Each awaits one report.
    pub fn open_request(&mut self, token: T) -> RequestId {
        self.open(Slot {
            token,
            weight: REQUEST_WEIGHT,
            published_at: None,
            awaited: 1,
            outcome: Ok(Done::Noted),
        })
    }

    pub fn open_publish(&mut self, token: T, message: &Message) -> RequestId {
        self.publishes += 1;
        self.open(Slot {
            token,
            weight: publish_weight(message),
            published_at: Some(message.created_at()),
            awaited: 1,
            outcome: Ok(Done::Published(Copies::default())),
        })
    }

    fn open(&mut self, slot: Slot<T>) -> RequestId {
        self.bytes += slot.weight;
        self.unreserved_bytes += slot.unreserved_bytes();
        self.slots.push_back(slot);
        RequestId(self.first + self.slots.len() as u64 - 1)
    }

    /// Awaits a report from each of `queues` in place of the one.
    pub fn split(&mut self, request: RequestId, queues: usize) {
        if let Some(slot) = self.slot(request) {
            slot.awaited = queues;
        }
    }

    pub fn report(&mut self, request: RequestId, update: impl FnOnce(&mut Outcome)) {
        if let Some(slot) = self.slot(request) {
            slot.awaited = slot.awaited.saturating_sub(1);
            update(&mut slot.outcome);
        }
    }

    /// Reports on each item of the call that a client waits for. `update` is told the item's position.
    pub fn report_call(&mut self, call: &Call, mut update: impl FnMut(usize, &mut Outcome)) {
        for (index, request) in call.requests.iter().enumerate() {
            if let Some(request) = request {
                self.report(*request, |outcome| update(index, outcome));
            }
        }
    }

    pub fn follows_open_publish(&mut self, request: RequestId) -> bool {
        self.published_before = self.published_before.max(self.first);
        while self
            .slot(RequestId(self.published_before))
            .is_some_and(|slot| !slot.is_open_publish())
        {
            self.published_before += 1;
        }
        request.0 > self.published_before
    }

    /// Whether its publisher would get the message back if no queue took it.
    pub fn is_returnable(&mut self, request: RequestId) -> bool {
        let is_mandatory = self.is_mandatory;
        self.slot(request)
            .is_some_and(|slot| is_mandatory(&slot.token))
    }

    pub fn is_answered(&self, request: RequestId) -> bool {
        request.0 < self.first
    }

    pub fn pop_finished(&mut self) -> Option<(T, Option<Timestamp>, Outcome)> {
        let slot = self.slots.pop_front_if(|slot| slot.awaited == 0)?;
        release_if_idle(&mut self.slots);
        self.first += 1;
        self.bytes -= slot.weight;
        self.unreserved_bytes -= slot.unreserved_bytes();
        self.publishes -= usize::from(slot.published_at.is_some());
        Some((slot.token, slot.published_at, slot.outcome))
    }

    fn slot(&mut self, request: RequestId) -> Option<&mut Slot<T>> {
        self.slots
            .get_mut(request.0.checked_sub(self.first)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use postern_protocol::{Draft, MessageId};

    use super::*;

    #[test]
    fn requests_finish_in_order_and_a_settlement_waits_for_earlier_publishes() {
        let mut ledger = Ledger::new();
        let fan_out = ledger.open_publish(
            "fan-out",
            &Message::new(MessageId::from_random(0), Timestamp(0), Draft::default()),
        );
        let ack = ledger.open_request("ack");
        ledger.split(fan_out, 2);
        ledger.report(ack, |_| {});
        ledger.report(fan_out, |_| {});
        assert!(ledger.follows_open_publish(ack) && ledger.pop_finished().is_none());
        ledger.report(fan_out, |_| {});
        assert!(!ledger.follows_open_publish(ack));
        let order: Vec<_> = std::iter::from_fn(|| ledger.pop_finished())
            .map(|(token, ..)| token)
            .collect();
        assert_eq!((order, ledger.bytes()), (vec!["fan-out", "ack"], 0));
    }
}
