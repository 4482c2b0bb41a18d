//! What a consumer is owed: its turn, and a queue that stays while it is there.

use std::time::Duration;

use super::{Breach, Judge};
use crate::history::{Lifetime, Outcome, Subscription};

/// An auto-delete queue waits this long for a consumer that was lost with a node.
const GRACE: Duration = Duration::from_secs(15);
/// A connection that still answers this long after its exclusive queue went is not being closed.
const CLOSING_TIME: Duration = Duration::from_secs(3);
/// Consumers take turns, and each queue is sent a message for each of them every few seconds.
const LONGEST_TURN: Duration = Duration::from_secs(30);

impl Judge<'_> {
    /// No client deletes a queue that has consumers, or leaves one that has others.
    pub(super) fn cancellation(&mut self, subscription: &Subscription) {
        let Some(cancelled_at) = subscription.cancelled_at else {
            return;
        };
        let is_allowed = match self.history.lifetimes.get(subscription.queue) {
            // It may have come just as the queue went with an earlier consumer. Only a delivery shows that it did not.
            Some(Lifetime::AutoDelete) if subscription.last_served.is_none() => true,
            Some(Lifetime::AutoDelete) => self.may_have_outwaited_grace(cancelled_at),
            Some(Lifetime::Exclusive) => subscription.open_after_cancel < CLOSING_TIME,
            // An exclusive consumer loses its place to another while its node is cut off.
            None => {
                self.history.single_active.contains(subscription.queue)
                    && self
                        .history
                        .was_severed(subscription.node, subscription.since..cancelled_at)
            }
        };
        if !is_allowed {
            self.find(Breach::DeletedInUse, subscription);
        }
    }

    /// An outage of the database takes no consumer from its queue.
    fn may_have_outwaited_grace(&self, at: Duration) -> bool {
        let mut of_nodes = self
            .history
            .faults
            .iter()
            .filter(|fault| !self.history.outages.contains(fault));
        of_nodes.any(|fault| fault.start + GRACE <= at && at <= fault.end)
    }

    /// Looks at what was published to its queue since the consumer was last served, with all faults mended.
    pub(super) fn service(&mut self, subscription: &Subscription) {
        let idle_since = subscription
            .last_served
            .unwrap_or(subscription.since)
            .max(self.history.mended_at);
        let idle_until = subscription
            .cancelled_at
            .or(subscription.until)
            .unwrap_or(self.history.length);
        if idle_until < idle_since + LONGEST_TURN
            || self.history.single_active.contains(subscription.queue)
        {
            return;
        }
        let (mut taken, mut unrouted) = (Vec::new(), Vec::new());
        for sent in self.history.sent.values() {
            if sent.at < idle_since || !sent.queues.contains(&subscription.queue) {
                continue;
            }
            match sent.outcome {
                Outcome::Confirmed(at) if at <= idle_until => taken.push(at),
                Outcome::Unrouted(at) if at <= idle_until => unrouted.push(at),
                _ => {}
            }
        }
        if span(&unrouted) >= LONGEST_TURN {
            self.find(
                Breach::DeletedInUse,
                (subscription, format!("{} unrouted", unrouted.len())),
            );
        } else if span(&taken) >= LONGEST_TURN {
            self.find(
                Breach::Starved,
                (subscription, format!("{} confirmed", taken.len())),
            );
        }
    }

    /// A queue that does not last takes its messages with it, unless one consumer has held on to it throughout.
    pub(super) fn has_lasted_since(&self, queue: &str, start: Duration) -> bool {
        let holds_on = |subscription: &Subscription| {
            subscription.queue == queue
                && subscription.since < start
                && subscription.until.is_none()
                && subscription.cancelled_at.is_none()
        };
        !self.history.lifetimes.contains_key(queue)
            || self.history.subscriptions.iter().any(holds_on)
    }
}

fn span(times: &[Duration]) -> Duration {
    let (first, last) = (times.iter().min(), times.iter().max());
    first
        .zip(last)
        .map_or(Duration::ZERO, |(first, last)| *last - *first)
}
