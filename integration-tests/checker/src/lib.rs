//! Judges a history, between faults or at its end. It knows nothing of the broker.

mod consumers;
pub mod history;
mod once;
mod repeats;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use history::{History, MessageId, Outcome, Seen, Sent};

const MOST_BACKENDS_PER_NODE: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// Confirmed and never delivered, or read from a stream and later gone from it.
    Lost,
    /// Delivered, though it was never sent to that queue, or was rolled back.
    Phantom,
    /// Unconfirmed, and delivered from only some of its queues.
    Partial,
    Reordered,
    /// Delivered again, though it was not sent back and no fault has struck since its last delivery.
    RepeatedWithoutCause,
    RepeatedWithoutFlag,
    /// Delivered again, though a consumer that stayed in touch had it, and did not send it back.
    RepeatedWhileHeld,
    /// At two offsets of a stream.
    StoredTwice,
    /// Flagged as redelivered, from a queue that had no consumer before.
    FlaggedUnseen,
    /// Delivered after its ack was answered.
    AckUndone,
    /// A nack of a consumer that stayed in touch counted twice, or not at all.
    Miscounted,
    /// A consumer had more unsettled deliveries than its prefetch.
    Overfilled,
    /// A single active consumer stayed in touch, and another was served.
    Usurped,
    /// An offset of a stream held two different messages, which takes two owners or a lost commit.
    Forked,
    /// An answered change that another node did not act on.
    Invisible,
    /// A client failed while only the database was away.
    Dropped,
    /// A body arrived with other bytes than it was sent with.
    Damaged,
    /// A consumer was connected and got nothing, long after the last fault, while its queue took messages.
    Starved,
    /// An auto-delete queue went under its consumer, or an exclusive one under its open connection.
    DeletedInUse,
    /// A client's work did not resume after the last fault.
    Unserved,
    TooManyBackends,
    /// Delivered while an earlier message of its key had not been acked.
    KeyShared,
    /// Worked on twice, or a tick that was published twice.
    DoneTwice,
}

#[derive(Debug)]
pub struct Finding {
    pub breach: Breach,
    pub evidence: String,
}

pub fn check(history: &History) -> Vec<Finding> {
    let mut judge = Judge {
        history,
        findings: Vec::new(),
    };
    let deliveries = judge.one_per_offset();
    let mut by_message = BTreeMap::<_, Vec<_>>::new();
    deliveries.iter().for_each(|seen| {
        by_message
            .entry((seen.id, seen.queue))
            .or_default()
            .push(*seen)
    });
    if history.is_complete {
        for (id, sent) in &history.sent {
            judge.completeness(*id, sent, |queue| by_message.contains_key(&(*id, queue)));
        }
    }
    by_message.values().for_each(|all| judge.repeats(all));
    judge.order(&deliveries);
    judge.single_active(&deliveries);
    judge.order_by_key(&deliveries);
    for (queue, work) in &history.worked_once {
        judge.work(queue, work);
    }
    judge.ticks();
    for probe in history.probes.iter().filter(|probe| !probe.was_visible) {
        judge.find(Breach::Invisible, probe);
    }
    for failure in history
        .failures
        .iter()
        .filter(|(at, _)| history.outages.iter().any(|outage| outage.contains(at)))
    {
        judge.find(Breach::Dropped, failure);
    }
    for inspection in history
        .inspections
        .iter()
        .filter(|inspection| !inspection.was_whole)
    {
        judge.find(Breach::Damaged, inspection);
    }
    for subscription in &history.subscriptions {
        judge.cancellation(subscription);
        judge.service(subscription);
        if subscription.most_held > subscription.prefetch {
            judge.find(Breach::Overfilled, subscription);
        }
    }
    for client in &history.unserved {
        judge.find(Breach::Unserved, client);
    }
    for count in &history.backend_counts {
        if count.backends > MOST_BACKENDS_PER_NODE * count.nodes {
            judge.find(Breach::TooManyBackends, count);
        }
    }
    judge.findings
}

struct Judge<'a> {
    history: &'a History,
    findings: Vec<Finding>,
}

impl<'a> Judge<'a> {
    fn find(&mut self, breach: Breach, evidence: impl std::fmt::Debug) {
        self.findings.push(Finding {
            breach,
            evidence: format!("{evidence:?}"),
        });
    }

    /// Reading an offset again is no repeat. A stream's messages come last, in the order of their offsets.
    fn one_per_offset(&mut self) -> Vec<&'a Seen> {
        let (mut deliveries, mut by_offset) = (Vec::new(), BTreeMap::new());
        let mut last_readers = BTreeMap::new();
        for seen in &self.history.seen {
            let Some(offset) = seen.offset else {
                deliveries.push(seen);
                continue;
            };
            last_readers.insert(seen.queue, seen.reader);
            if let Some(earlier) = by_offset
                .insert((seen.queue, offset), seen)
                .filter(|earlier| earlier.id != seen.id)
            {
                self.find(Breach::Forked, (earlier, seen));
            }
        }
        if self.history.is_complete {
            for gone in by_offset
                .values()
                .filter(|seen| seen.reader != last_readers[seen.queue])
            {
                self.find(Breach::Lost, gone);
            }
        }
        deliveries
            .into_iter()
            .chain(by_offset.into_values())
            .collect()
    }

    fn completeness(
        &mut self,
        id: MessageId,
        sent: &Sent,
        was_seen_in: impl Fn(&'static str) -> bool,
    ) {
        let is_missing =
            |queue: &'static str| !was_seen_in(queue) && self.has_lasted_since(queue, sent.at);
        let missing: Vec<_> = sent
            .queues
            .iter()
            .filter(|queue| is_missing(queue))
            .collect();
        match sent.outcome {
            _ if missing.is_empty() => {}
            Outcome::Confirmed(_) | Outcome::Unrouted(_) => {
                self.find(Breach::Lost, (id, sent, missing))
            }
            Outcome::Unknown if missing.len() < sent.queues.len() => {
                self.find(Breach::Partial, (id, sent, missing))
            }
            Outcome::Unknown | Outcome::RolledBack => {}
        }
    }

    fn had_fault(&self, start: Duration, end: Duration) -> bool {
        self.history
            .faults
            .iter()
            .any(|fault| fault.start <= end && start <= fault.end)
    }

    /// What a client was sent and never read comes back out of turn. So a flag, or without one a fault, hides the order.
    fn order(&mut self, deliveries: &[&'a Seen]) {
        let (mut known, mut latest) = (BTreeSet::new(), BTreeMap::new());
        for seen in deliveries
            .iter()
            .filter(|seen| known.insert((seen.queue, seen.id)))
        {
            let is_untouched = || {
                self.history
                    .sent
                    .get(&seen.id)
                    .is_some_and(|sent| !self.had_fault(sent.at, seen.at))
            };
            let shows_order = seen.offset.is_some()
                || self.history.read_last.contains(&seen.queue)
                || seen
                    .is_redelivered
                    .map_or_else(is_untouched, |is_flagged| !is_flagged);
            if shows_order
                && !self.history.unordered.contains(&seen.queue)
                && !self.history.shared.contains(seen.queue)
                && let Some(earlier) = latest.insert((seen.queue, seen.id.flow), seen)
                && earlier.id > seen.id
            {
                self.find(Breach::Reordered, (earlier, seen));
            }
        }
    }
}
