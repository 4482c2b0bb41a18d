//! The figures of a run, over all its rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::history::{History, Outcome};
use super::plan::{Fault, Planned};

#[derive(Default)]
pub struct Summary {
    pub rounds: usize,
    pub length: Duration,
    pub faults: BTreeMap<Fault, usize>,
    pub pairs: Vec<BTreeSet<Fault>>,
    /// From the mending of each step until every client was served.
    pub recoveries: Vec<Duration>,
    pub sent: usize,
    pub confirmed: usize,
    pub deliveries: usize,
    pub flagged: usize,
    pub probes: usize,
    /// The fewest that were subscribed at the end of a round.
    pub consumers: Option<usize>,
    pub large_bodies: usize,
    pub largest_body: usize,
    /// On one server, while no node had been ended.
    pub most_backends: usize,
}

impl Summary {
    pub(super) fn add_step(&mut self, step: &[Planned], recovery: Duration) {
        for plan in step {
            *self.faults.entry(plan.fault).or_default() += 1;
        }
        if step.len() > 1 {
            self.pairs
                .push(step.iter().map(|plan| plan.fault).collect());
        }
        self.recoveries.push(recovery);
    }

    pub(super) fn add_round(&mut self, history: &History) {
        self.rounds += 1;
        self.sent += history.sent.len();
        self.confirmed += history
            .sent
            .values()
            .filter(|sent| matches!(sent.outcome, Outcome::Confirmed(_)))
            .count();
        self.deliveries += history.seen.len();
        self.flagged += history
            .seen
            .iter()
            .filter(|seen| seen.is_redelivered == Some(true))
            .count();
        self.probes += history.probes.len();

        let lasting = history
            .subscriptions
            .iter()
            .filter(|subscription| subscription.until.is_none());
        let consumers = lasting
            .filter(|subscription| !history.read_last.contains(&subscription.queue))
            .count();
        self.consumers = Some(
            self.consumers
                .map_or(consumers, |fewest| fewest.min(consumers)),
        );

        for inspection in history
            .inspections
            .iter()
            .filter(|inspection| inspection.bytes > 64 << 10)
        {
            self.large_bodies += 1;
            self.largest_body = self.largest_body.max(inspection.bytes);
        }
        for count in history
            .backend_counts
            .iter()
            .filter(|count| count.nodes == super::world::NODES.len())
        {
            self.most_backends = self.most_backends.max(count.backends);
        }
    }
}

/// A table in Markdown.
impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rounds,
            sent,
            confirmed,
            deliveries,
            flagged,
            probes,
            large_bodies,
            ..
        } = self;
        let mut recoveries = self.recoveries.clone();
        recoveries.sort();
        let seconds = |recovery: Option<&Duration>| recovery.map_or(0.0, Duration::as_secs_f64);
        let (median, worst) = (
            seconds(recoveries.get(recoveries.len() / 2)),
            seconds(recoveries.last()),
        );
        let by_kind: Vec<_> = self
            .faults
            .iter()
            .map(|(fault, count)| format!("{fault:?} {count}"))
            .collect();
        let different_pairs = BTreeSet::from_iter(&self.pairs).len();
        let rows = [
            (
                "Length",
                format!(
                    "{:.1} minutes, in {rounds} rounds",
                    self.length.as_secs_f64() / 60.0
                ),
            ),
            (
                "Faults",
                format!(
                    "{}, of {} kinds",
                    self.faults.values().sum::<usize>(),
                    self.faults.len()
                ),
            ),
            ("By kind", by_kind.join(", ")),
            (
                "Two at once",
                format!(
                    "{} times, in {different_pairs} different pairs",
                    self.pairs.len()
                ),
            ),
            ("Messages", format!("{sent} sent, {confirmed} confirmed")),
            (
                "Deliveries",
                format!("{deliveries}, of which {flagged} were flagged as redelivered"),
            ),
            ("Changes to the catalog probed", probes.to_string()),
            ("Consumers", self.consumers.unwrap_or(0).to_string()),
            (
                "Bodies over 64 KiB",
                format!("{large_bodies}, the largest of {} bytes", self.largest_body),
            ),
            (
                "Most backends of the three nodes",
                self.most_backends.to_string(),
            ),
            (
                "From mending a fault until every client was served",
                format!("{median:.1} s at the median, {worst:.1} s at worst"),
            ),
        ];
        writeln!(out, "| Measure | Result |\n|---|---|")?;
        rows.iter()
            .try_for_each(|(measure, result)| writeln!(out, "| {measure} | {result} |"))
    }
}
