//! When a message may be delivered again, and what a consumer keeps through faults that spare its node.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Outcome, Seen, Sent};
use crate::{Breach, Judge};

/// On an ack's own connection, a repeat may have been on its way for this long when the ack was answered.
const CROSSING_TIME: Duration = Duration::from_secs(1);
/// A client may learn this much later than the broker that its connection has ended.
const CLOSING_TIME: Duration = Duration::from_secs(3);
/// The shortest after which the broker takes a delivery back.
const ACK_TIMEOUT: Duration = Duration::from_secs(30);

impl Judge<'_> {
    /// `all` are one message's deliveries from one queue.
    pub(super) fn repeats(&mut self, all: &[&Seen]) {
        let first = all[0];
        let is_due = |sent: &&Sent| {
            sent.outcome != Outcome::RolledBack && sent.queues.contains(&first.queue)
        };
        let Some(sent) = self.history.sent.get(&first.id).filter(is_due) else {
            return self.find(Breach::Phantom, first);
        };
        if first.is_redelivered == Some(true) && self.history.read_last.contains(&first.queue) {
            self.find(Breach::FlaggedUnseen, (sent, first));
        }
        for (index, repeat) in all.iter().enumerate().skip(1) {
            if let Some(breach) = self.breach_by_repeat(&all[..index], repeat) {
                self.find(breach, (sent, all));
            }
        }
    }

    fn breach_by_repeat(&self, earlier: &[&Seen], repeat: &Seen) -> Option<Breach> {
        let last = earlier.last()?;
        let is_shared = self.history.shared.contains(repeat.queue);
        let has_two_sources = self
            .history
            .false_deaths
            .iter()
            .any(|time| time.contains(&repeat.at));
        // Among several readers, or from two owners, the first delivery may be read last.
        let may_be_first = (is_shared || has_two_sources)
            && earlier
                .iter()
                .all(|seen| seen.is_redelivered != Some(false));
        let follows_ack = |seen: &&Seen| {
            let is_before = |at| seen.reader < repeat.reader || at + CROSSING_TIME < repeat.at;
            seen.ack_answered_at.is_some_and(is_before)
        };
        let is_held = |seen: &&Seen| {
            let may_have_timed_out =
                seen.ack_answered_at.is_none() && seen.at + ACK_TIMEOUT < repeat.at + CROSSING_TIME;
            !seen.is_requeued && !may_have_timed_out && self.stayed_in_touch(seen, repeat)
        };
        let is_miscounted = last.is_requeued
            && !is_shared
            && self.stayed_in_touch(last, repeat)
            && last.count.map(|count| count + 1) != repeat.count;
        Some(if repeat.offset.is_some() {
            Breach::StoredTwice
        } else if !last.is_requeued && !self.had_fault(last.at, repeat.at) {
            Breach::RepeatedWithoutCause
        } else if repeat.is_redelivered == Some(false) && !may_be_first {
            Breach::RepeatedWithoutFlag
        } else if !is_shared
            && earlier.iter().any(follows_ack)
            && !self.was_severed(repeat, repeat.at, repeat.at)
        {
            Breach::AckUndone
        } else if earlier.iter().any(is_held) {
            Breach::RepeatedWhileHeld
        } else if is_miscounted {
            Breach::Miscounted
        } else {
            return None;
        })
    }

    pub(super) fn single_active(&mut self, deliveries: &[&Seen]) {
        let mut latest = BTreeMap::new();
        for seen in deliveries {
            if self.history.single_active.contains(seen.queue)
                && let Some(last) = latest.insert(seen.queue, seen)
                && last.reader != seen.reader
                && self.stayed_in_touch(last, seen)
            {
                self.find(Breach::Usurped, (last, seen));
            }
        }
    }

    /// Whether both readers were connected, to nodes that could reach the owner, from one delivery to the other.
    /// Otherwise not even the order of the two is certain.
    fn stayed_in_touch(&self, earlier: &Seen, later: &Seen) -> bool {
        [earlier, later].into_iter().all(|seen| {
            let connection = self.history.connections.get(&seen.reader);
            let open_until = connection.map(|it| it.closed_at.unwrap_or(self.history.length));
            open_until > Some(later.at + CLOSING_TIME)
                && !self.was_severed(seen, earlier.at, later.at)
        })
    }

    fn was_severed(&self, seen: &Seen, start: Duration, end: Duration) -> bool {
        let connection = self.history.connections.get(&seen.reader);
        connection.is_some_and(|it| self.history.was_severed(it.node, start..end))
    }
}
