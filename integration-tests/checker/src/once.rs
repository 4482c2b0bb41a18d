//! What must happen one at a time or exactly once: a key's messages, work in a transaction, and a schedule's ticks.

use std::collections::{BTreeMap, BTreeSet};

use crate::history::{MessageId, Seen};
use crate::{Breach, Judge};

impl Judge<'_> {
    /// Goes by each message's first delivery, since a client that was cut off may read a repeat at any later time.
    pub(super) fn order_by_key(&mut self, deliveries: &[&Seen]) {
        let history = self.history;
        let (mut known, mut latest, mut latest_of_flow) =
            (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
        let ordered = deliveries
            .iter()
            .filter(|seen| history.ordered_by_key.contains(&seen.queue));
        for seen in ordered.filter(|seen| known.insert(seen.id)) {
            if let Some(earlier) = latest.insert(seen.id.key(), seen)
                && history
                    .acks_sent
                    .get(&earlier.id)
                    .is_none_or(|at| *at > seen.at)
            {
                self.find(Breach::KeyShared, (earlier, seen));
            }
            if let Some(earlier) = latest_of_flow.insert((seen.id.flow, seen.id.key()), seen)
                && earlier.id > seen.id
            {
                self.find(Breach::Reordered, (earlier, seen));
            }
        }
    }

    pub(super) fn work(&mut self, queue: &'static str, work: &[MessageId]) {
        let mut done = BTreeSet::new();
        for id in work.iter().filter(|id| !done.insert(**id)) {
            self.find(Breach::DoneTwice, id);
        }
        for (id, sent) in &self.history.sent {
            if self.history.is_complete
                && sent.queues.contains(&queue)
                && sent.outcome.is_confirmed()
                && !done.contains(id)
            {
                self.find(Breach::Lost, (id, sent));
            }
        }
    }

    pub(super) fn ticks(&mut self) {
        let ticks = &self.history.ticks;
        for pair in ticks.iter().zip(ticks.iter().skip(1)) {
            match pair.1.0 - pair.0.0 {
                0 => self.find(Breach::DoneTwice, pair),
                1001.. if self.history.is_complete => self.find(Breach::Lost, pair),
                _ => {}
            }
        }
    }
}
