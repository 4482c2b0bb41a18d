//! Rates, and the recent past for charts. Both live in memory; Prometheus has the long view.

use std::collections::{HashMap, VecDeque};
use std::iter::Sum;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postern_catalog::QueueId;
use postern_queue::Levels;
use postern_seams::Clock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::engine::{QueueStats, Queues};

const STEP_MILLIS: u64 = 5000;
/// Ten minutes, and an hour.
const QUEUE_STEPS: u64 = 120;
const CLUSTER_STEPS: usize = 720;
/// Publishes, deliveries, acks and redeliveries.
type Counts = [u64; 4];

/// Of one queue, or the sum of several.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub levels: Levels,
    pub counts: Counts,
    /// A second, during the last step.
    pub rates: [f64; 4],
    /// For how long messages have been in flight without any being settled.
    pub seconds_unsettled: u64,
}

impl Figures {
    /// Changes whenever a delivery is settled. `None` while none is in flight.
    fn settled(&self) -> Option<u64> {
        let [_, delivered, ..] = self.counts;
        (self.levels.unacked > 0).then(|| delivered.wrapping_sub(self.levels.unacked))
    }
}

impl Sum for Figures {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            levels: sum.levels + more.levels,
            counts: std::array::from_fn(|index| sum.counts[index] + more.counts[index]),
            rates: std::array::from_fn(|index| sum.rates[index] + more.rates[index]),
            seconds_unsettled: sum.seconds_unsettled.max(more.seconds_unsettled),
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// In milliseconds since 1970.
    pub time: u64,
    ready: u64,
    unacked: u64,
    publish_rate: f32,
    deliver_rate: f32,
    ack_rate: f32,
}

impl Sample {
    fn of(time: u64, Figures { levels, rates, .. }: Figures) -> Self {
        let [publish_rate, deliver_rate, ack_rate, _] = rates.map(|rate| rate as f32);
        Self {
            time,
            ready: levels.ready,
            unacked: levels.unacked,
            publish_rate,
            deliver_rate,
            ack_rate,
        }
    }
}

#[derive(Default)]
struct Track {
    counts: Counts,
    rates: [f64; 4],
    /// How many deliveries had been settled at the last sample, and since when that is so with others in flight.
    settled: Option<u64>,
    millis_unsettled: u64,
    /// Only those that differ from the one before, so an idle queue has one.
    samples: VecDeque<Sample>,
}

#[derive(Default)]
struct Past {
    queues: HashMap<QueueId, Track>,
    cluster: VecDeque<Sample>,
    /// Of the last sample.
    time: u64,
}

pub struct History {
    queues: Arc<Queues>,
    clock: Clock,
    past: Mutex<Past>,
}

impl History {
    pub fn new(queues: Arc<Queues>, clock: Clock) -> Self {
        Self {
            queues,
            clock,
            past: Mutex::default(),
        }
    }

    /// Waits for the next step, which all nodes take at the same time, and returns that time.
    pub(super) async fn sample_queues(&self) -> u64 {
        let now = self.clock.now().0 / 1000;
        let time = (now / STEP_MILLIS + 1) * STEP_MILLIS;
        sleep(Duration::from_millis(time - now)).await;
        self.past.lock().sample(time, served_queues(&self.queues));
        time
    }

    pub(super) fn add_cluster_sample(&self, time: u64, total: Figures) {
        let cluster = &mut self.past.lock().cluster;
        cluster.push_back(Sample::of(time, total));
        cluster.drain(..cluster.len().saturating_sub(CLUSTER_STEPS));
    }

    /// Of each queue that this node serves, or `only` of one, and of them all.
    pub(super) fn figures(&self, only: Option<QueueId>) -> (Vec<(QueueId, Figures)>, Figures) {
        let mut queues = match only {
            Some(id) => Vec::from_iter(
                self.queues
                    .stats_of(id)
                    .and_then(|stats| if_served(id, &stats)),
            ),
            None => served_queues(&self.queues),
        };
        let past = self.past.lock();
        for (id, figures) in &mut queues {
            let track = past.queues.get(id);
            figures.rates = track.map_or([0.0; 4], |track| track.rates);
            let is_as_sampled = |track: &&Track| track.settled == figures.settled();
            figures.seconds_unsettled = track
                .filter(is_as_sampled)
                .map_or(0, |track| track.millis_unsettled / 1000);
        }
        let total = queues.iter().map(|(_, figures)| *figures).sum();
        (queues, total)
    }

    pub fn of_cluster(&self, span: Duration) -> Vec<Sample> {
        let start = self.clock.now().minus(span).0 / 1000;
        let past = self.past.lock();
        let recent = past.cluster.iter().filter(|sample| sample.time >= start);
        recent.copied().collect()
    }

    pub(super) fn of_queue(&self, id: QueueId) -> Vec<Sample> {
        let past = self.past.lock();
        let Some(Track { samples, .. }) = past.queues.get(&id) else {
            return Vec::new();
        };
        let sample_before = |steps| {
            let time = past.time.checked_sub(steps * STEP_MILLIS)?;
            let latest = samples.iter().rfind(|sample| sample.time <= time)?;
            Some(Sample { time, ..*latest })
        };
        (0..QUEUE_STEPS).rev().filter_map(sample_before).collect()
    }
}

impl Past {
    fn sample(&mut self, time: u64, queues: Vec<(QueueId, Figures)>) {
        let elapsed = if self.time == 0 {
            STEP_MILLIS
        } else {
            time.saturating_sub(self.time).max(STEP_MILLIS)
        };
        let mut earlier = std::mem::take(&mut self.queues);
        self.time = time;
        for (id, mut figures) in queues {
            let mut track = earlier.remove(&id).unwrap_or_default();
            track.rates = std::array::from_fn(|index| {
                let added = figures.counts[index].saturating_sub(track.counts[index]);
                added as f64 * 1000.0 / elapsed as f64
            });
            track.counts = figures.counts;
            let earlier_settled = std::mem::replace(&mut track.settled, figures.settled());
            let is_stalled = track.settled.is_some() && track.settled == earlier_settled;
            track.millis_unsettled = if is_stalled {
                track.millis_unsettled + elapsed
            } else {
                0
            };
            figures.rates = track.rates;
            let sample = Sample::of(time, figures);
            let samples = &mut track.samples;
            if samples.back().map(|last| Sample { time, ..*last }) != Some(sample) {
                samples.push_back(sample);
                samples.drain(..samples.len().saturating_sub(QUEUE_STEPS as usize));
            }
            self.queues.insert(id, track);
        }
    }
}

fn served_queues(queues: &Queues) -> Vec<(QueueId, Figures)> {
    let all = queues.stats().into_iter();
    all.filter_map(|(queue, stats)| if_served(queue.id, &stats))
        .collect()
}

/// Without its rates.
fn if_served(id: QueueId, stats: &QueueStats) -> Option<(QueueId, Figures)> {
    let totals = &stats.totals;
    let figures = Figures {
        levels: stats.levels,
        counts: [
            totals.published,
            totals.delivered,
            totals.acked,
            totals.redelivered,
        ],
        ..Figures::default()
    };
    stats.is_serving.then_some((id, figures))
}
