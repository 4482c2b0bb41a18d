//! Runs one seed after another, on every core.

use std::collections::BTreeMap;
use std::fmt;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::nemesis::Fault;
use crate::run::{Report, simulate};

const SEEDS_BETWEEN_REPORTS: u64 = 100;

#[derive(Clone, Copy, Default)]
pub struct Goal {
    /// Without it, the search ends with the seeds.
    pub faults: Option<u64>,
    /// Even after a seed has failed.
    pub goes_on: bool,
}

#[derive(Default)]
pub struct Summary {
    pub faults: BTreeMap<Fault, u64>,
    pub finished_upgrades: u64,
    passed: u64,
    failed: Vec<u64>,
    virtual_time: Duration,
    confirmed: usize,
    deliveries: usize,
}

impl Summary {
    fn add(&mut self, report: Report) {
        self.passed += 1;
        self.virtual_time += report.virtual_time;
        self.confirmed += report.confirmed;
        self.deliveries += report.deliveries;
        self.finished_upgrades += u64::from(report.has_raised_level);
        for (fault, count) in report.faults {
            *self.faults.entry(fault).or_default() += count;
        }
        if self.passed.is_multiple_of(SEEDS_BETWEEN_REPORTS) {
            println!("{self}");
        }
    }

    fn has_reached(&self, goal: Goal) -> bool {
        let has_enough = goal
            .faults
            .is_some_and(|wanted| self.faults.values().sum::<u64>() >= wanted);
        has_enough || !(goal.goes_on || self.failed.is_empty())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} seeds passed and {} failed: {} faults, {} confirmed, {} deliveries, {} finished upgrades, {:.1} virtual hours",
            self.passed,
            self.failed.len(),
            self.faults.values().sum::<u64>(),
            self.confirmed,
            self.deliveries,
            self.finished_upgrades,
            self.virtual_time.as_secs_f64() / 3600.0,
        )
    }
}

/// Panics if any seed fails.
pub fn search(seeds: impl Iterator<Item = u64> + Send, goal: Goal) -> Summary {
    let seeds = Mutex::new(seeds);
    let summary = Mutex::new(Summary::default());
    let next = || {
        seeds
            .lock()
            .next()
            .filter(|_| !summary.lock().has_reached(goal))
    };
    let work = || {
        while let Some(seed) = next() {
            match simulate(seed, None) {
                Ok(report) => summary.lock().add(report),
                Err(failure) => {
                    println!("{failure}");
                    summary.lock().failed.push(seed);
                }
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    let mut summary = summary.into_inner();
    println!("{summary}\n{:?}", summary.faults);
    summary.failed.sort_unstable();
    assert!(
        summary.failed.is_empty(),
        "these seeds failed: {:?}",
        summary.failed
    );
    summary
}
