//! What the actor tells the rules about their queue, and what follows from that alone.

use postern_protocol::death::Death;
use postern_protocol::{Message, Overflow, QueueArguments, QueueKind, Timestamp};

use super::batch::BatchLimit;
use super::tally::Tally;
use crate::{Capacity, Fate, Order, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Those of the queue and of its policy together.
    pub arguments: QueueArguments,
    /// The model for each dead letter's record. `None` if the queue has no target.
    pub death: Option<Death>,
    /// Consumers may still be on their way from the last owner.
    pub expects_consumers: bool,
    pub batch_limit: BatchLimit,
}

impl Setup {
    pub(super) fn priority_of(&self, message: &Message) -> u8 {
        if self.arguments.max_priority == 0 || self.is_ordered() {
            return 0;
        }
        let stated = message.basic_properties().priority;
        let priority = stated.unwrap_or(self.arguments.default_priority);
        priority.min(self.arguments.max_priority)
    }

    pub(super) fn is_ordered(&self) -> bool {
        self.arguments.ordered_by.is_some()
    }

    pub(super) fn order_of(&self, message: &Message) -> Order {
        let key = self
            .arguments
            .ordered_by
            .as_ref()
            .and_then(|by| by.key_of(message));
        Order {
            key,
            ..Order::default()
        }
    }

    /// A new message's time to live counts from now, unless its publisher has fixed the end.
    pub(super) fn expiry_of(&self, message: &Message, now: Timestamp) -> Option<Timestamp> {
        let own = message.basic_properties().time_to_live();
        let own = own.map(|ttl| message.fixed_expiry().unwrap_or(now.plus(ttl)));
        if own.is_some() && self.arguments.is_ttl_a_default {
            return own;
        }
        let general = self.arguments.message_ttl.map(|ttl| now.plus(ttl));
        own.into_iter().chain(general).min()
    }

    /// Whether a message has failed too often to be delivered again.
    pub(super) fn is_spent(&self, failures: u32) -> bool {
        let is_reached = |limit| failures >= limit;
        failures > 0 && self.arguments.delivery_limit().is_some_and(is_reached)
    }

    /// What this verdict would make of a message that has failed so often before, unless it expires first.
    pub fn fate_of(&self, verdict: Verdict, failures: u32) -> Fate {
        match verdict {
            Verdict::Ack | Verdict::Discard => Fate::Removed,
            Verdict::Reject | Verdict::DeadLetter if self.death.is_some() => Fate::DeadLettered,
            Verdict::DeadLetter => Fate::KeptAsDead,
            Verdict::Reject => Fate::Removed,
            Verdict::Release | Verdict::FreeSlot(_) => Fate::Requeued,
            _ if !self.is_spent(failures.saturating_add(1)) => Fate::Requeued,
            _ if self.death.is_some() => Fate::DeadLettered,
            _ => Fate::KeptAsDead,
        }
    }

    pub(super) fn counts_failures(&self) -> bool {
        self.arguments.kind == QueueKind::Quorum
            || self.arguments.delivery_limit().is_some()
            || self.arguments.shortest_retry.is_some()
    }

    /// The length limits count ready messages only.
    pub(super) fn exceeds_limit(&self, ready: Tally) -> bool {
        ready.messages > self.arguments.max_length.unwrap_or(u64::MAX)
            || ready.bytes > self.arguments.max_length_bytes.unwrap_or(u64::MAX)
    }

    pub(super) fn refuses_when_full(&self) -> bool {
        self.arguments.overflow != Overflow::DropHead
    }

    pub(super) fn drops_when_full(&self) -> bool {
        !self.refuses_when_full()
            && (self.arguments.max_length.is_some() || self.arguments.max_length_bytes.is_some())
    }

    pub(super) fn drops_lowest(&self) -> bool {
        self.arguments.drops_lowest_priority && self.drops_when_full()
    }

    pub(super) fn capacity(&self, waiting: Tally) -> Capacity {
        // A stream's limits are its retention.
        let left = |limit: Option<u64>, used| match limit {
            Some(limit) if self.arguments.kind != QueueKind::Stream => limit.saturating_sub(used),
            _ => u64::MAX,
        };
        Capacity {
            messages: left(self.arguments.max_length, waiting.messages),
            bytes: left(self.arguments.max_length_bytes, waiting.bytes),
            drops: self.drops_when_full(),
        }
    }
}
