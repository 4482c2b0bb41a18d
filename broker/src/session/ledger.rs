//! A session's unanswered requests, in the order that they came.

use std::collections::VecDeque;

use super::SessionError;
use crate::queue::Fate;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Done {
    /// Committed in this many queues.
    Published(u32),
    Settled(Fate),
    /// A subscription or a cancellation has reached the queue.
    Noted,
}

pub type Outcome = Result<Done, SessionError>;

struct Slot<T> {
    token: T,
    weight: usize,
    /// How many queues, or steps on the way to them, have yet to report.
    awaited: usize,
    outcome: Outcome,
}

impl<T> Slot<T> {
    fn is_open_publish(&self) -> bool {
        self.awaited > 0 && matches!(self.outcome, Ok(Done::Published(_)))
    }
}

pub struct Ledger<T> {
    slots: VecDeque<Slot<T>>,
    first: u64,
    /// Every publish before this ticket has finished.
    published_before: u64,
    bytes: usize,
}

impl<T> Ledger<T> {
    pub fn new() -> Self {
        Self { slots: VecDeque::new(), first: 0, published_before: 0, bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The request awaits one report.
    pub fn open(&mut self, token: T, weight: usize, start: Done) -> Ticket {
        self.bytes += weight;
        self.slots.push_back(Slot { token, weight, awaited: 1, outcome: Ok(start) });
        Ticket(self.first + self.slots.len() as u64 - 1)
    }

    /// Awaits a report from each of `queues` in place of the one.
    pub fn split(&mut self, ticket: Ticket, queues: usize) {
        if let Some(slot) = self.slot(ticket) {
            slot.awaited = queues;
        }
    }

    pub fn report(&mut self, ticket: Ticket, update: impl FnOnce(&mut Outcome)) {
        if let Some(slot) = self.slot(ticket) {
            slot.awaited = slot.awaited.saturating_sub(1);
            update(&mut slot.outcome);
        }
    }

    pub fn follows_open_publish(&mut self, ticket: Ticket) -> bool {
        self.published_before = self.published_before.max(self.first);
        while self.slot(Ticket(self.published_before)).is_some_and(|slot| !slot.is_open_publish()) {
            self.published_before += 1;
        }
        ticket.0 > self.published_before
    }

    pub fn is_answered(&self, ticket: Ticket) -> bool {
        ticket.0 < self.first
    }

    pub fn pop_finished(&mut self) -> Option<(T, Outcome)> {
        let slot = self.slots.pop_front_if(|slot| slot.awaited == 0)?;
        self.first += 1;
        self.bytes -= slot.weight;
        Some((slot.token, slot.outcome))
    }

    fn slot(&mut self, ticket: Ticket) -> Option<&mut Slot<T>> {
        self.slots.get_mut(ticket.0.checked_sub(self.first)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_finish_in_order_and_a_settlement_waits_for_earlier_publishes() {
        let mut ledger = Ledger::new();
        let fan_out = ledger.open("fan-out", 10, Done::Published(0));
        let ack = ledger.open("ack", 1, Done::Noted);
        ledger.split(fan_out, 2);
        ledger.report(ack, |_| {});
        ledger.report(fan_out, |_| {});
        assert!(ledger.follows_open_publish(ack) && ledger.pop_finished().is_none());
        ledger.report(fan_out, |_| {});
        assert!(!ledger.follows_open_publish(ack));
        let order: Vec<_> = std::iter::from_fn(|| ledger.pop_finished()).map(|(token, _)| token).collect();
        assert_eq!((order, ledger.bytes()), (vec!["fan-out", "ack"], 0));
    }
}
