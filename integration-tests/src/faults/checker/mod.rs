//! Judges a history, between faults or at its end. It knows nothing of the broker.

mod consumers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::history::{History, MessageId, Outcome, Seen, Sent};

/// On an ack's own connection, a repeat may have been on its way for this long when the ack was answered.
const CROSSING_TIME: Duration = Duration::from_secs(1);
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
    /// Delivered again, with no fault during its publish or since its last delivery.
    RepeatedWithoutCause,
    RepeatedWithoutFlag,
    /// Delivered after its ack was answered, though no fault can have stored it twice.
    AckUndone,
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

    /// `all` are one message's deliveries from one queue.
    fn repeats(&mut self, all: &[&Seen]) {
        let is_due = |sent: &&Sent| {
            sent.outcome != Outcome::RolledBack && sent.queues.contains(&all[0].queue)
        };
        let Some(sent) = self.history.sent.get(&all[0].id).filter(is_due) else {
            return self.find(Breach::Phantom, all[0]);
        };
        if all.len() == 1 {
            return;
        }
        let is_shared = self.history.shared.contains(all[0].queue);
        let may_be_stored_twice = self.had_fault(
            sent.at,
            if let Outcome::Confirmed(at) = sent.outcome {
                at
            } else {
                Duration::MAX
            },
        );
        for (index, repeat) in all.iter().enumerate().skip(1) {
            let follows_ack = all[..index].iter().any(|earlier| {
                earlier.ack_answered_at.is_some_and(|at| {
                    earlier.reader < repeat.reader || at + CROSSING_TIME < repeat.at
                })
            });
            // Among several readers, the first delivery may be read last.
            let may_be_first = is_shared
                && all[..index]
                    .iter()
                    .all(|seen| seen.is_redelivered != Some(false));
            if !may_be_stored_twice && !self.had_fault(all[index - 1].at, repeat.at) {
                self.find(Breach::RepeatedWithoutCause, (sent, all));
            } else if repeat.is_redelivered == Some(false) && !may_be_first {
                self.find(Breach::RepeatedWithoutFlag, (sent, all));
            } else if follows_ack && !may_be_stored_twice && !is_shared {
                self.find(Breach::AckUndone, (sent, all));
            }
        }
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
