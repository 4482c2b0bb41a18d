//! Counts the publishes that reached no queue, so that a missing binding can be seen.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use postern_catalog::Catalog;
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize};

/// What becomes of such a message, in the order of [`Counts`].
pub const UNROUTABLE_OUTCOMES: [&str; 2] = ["dropped", "returned"];

type Counts = [u64; 2];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct UnroutableFigures {
    pub counts: Counts,
    /// A second, between the last two samples.
    pub rates: [f64; 2],
}

#[derive(Default)]
struct OfVhost {
    figures: UnroutableFigures,
    sampled: Counts,
    exchanges: BTreeMap<String, Counts>,
}

pub struct Unroutable {
    totals: IntCounterVec,
    vhosts: Mutex<BTreeMap<String, OfVhost>>,
}

impl Unroutable {
    pub fn new(totals: IntCounterVec) -> Self {
        Self {
            totals,
            vhosts: Mutex::default(),
        }
    }

    pub fn count(&self, vhost: &str, exchange: &str, is_returned: bool) {
        let outcome = usize::from(is_returned);
        self.totals
            .with_label_values(&[UNROUTABLE_OUTCOMES[outcome]])
            .inc();
        let mut vhosts = self.vhosts.lock();
        let of_vhost = vhosts.entry(vhost.to_owned()).or_default();
        of_vhost.figures.counts[outcome] += 1;
        of_vhost.exchanges.entry(exchange.to_owned()).or_default()[outcome] += 1;
    }

    /// Works out the rates, and forgets the vhosts and exchanges that are gone.
    pub fn sample(&self, catalog: &Catalog, elapsed: Duration) {
        self.vhosts.lock().retain(
            |vhost,
             OfVhost {
                 figures,
                 sampled,
                 exchanges,
             }| {
                let before = std::mem::replace(sampled, figures.counts);
                figures.rates = std::array::from_fn(|index| {
                    (sampled[index] - before[index]) as f64 / elapsed.as_secs_f64()
                });
                exchanges
                    .retain(|name, _| name.is_empty() || catalog.exchange(vhost, name).is_some());
                catalog.vhosts().contains_key(vhost)
            },
        );
    }

    pub fn of_node(&self) -> Counts {
        UNROUTABLE_OUTCOMES.map(|outcome| self.totals.with_label_values(&[outcome]).get())
    }

    pub fn by_vhost(&self) -> Vec<(String, UnroutableFigures)> {
        self.vhosts
            .lock()
            .iter()
            .map(|(name, each)| (name.clone(), each.figures))
            .collect()
    }

    /// Each with its vhost and its name.
    pub fn by_exchange(&self) -> Vec<(String, String, Counts)> {
        let vhosts = self.vhosts.lock();
        let of_vhosts = vhosts.iter().flat_map(|(vhost, each)| {
            each.exchanges
                .iter()
                .map(move |(name, counts)| (vhost.clone(), name.clone(), *counts))
        });
        of_vhosts.collect()
    }
}
