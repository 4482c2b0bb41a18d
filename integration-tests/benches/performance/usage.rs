//! What processes and all their descendants use, from Linux's `/proc`.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{fs, thread};

use postern_integration_tests::Node;

const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);

/// The first processes of its trees.
pub struct Usage(pub Vec<u32>);

impl Usage {
    fn processes(&self) -> Vec<u32> {
        let (mut found, mut next) = (self.0.clone(), 0);
        while let Some(pid) = found.get(next) {
            let threads = fs::read_dir(format!("/proc/{pid}/task"))
                .into_iter()
                .flatten()
                .flatten();
            let children: String = threads
                .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
                .collect();
            found.extend(
                children
                    .split_whitespace()
                    .map(|pid| pid.parse::<u32>().unwrap()),
            );
            next += 1;
        }
        found
    }

    /// In user and kernel mode, with those of children that have ended.
    pub fn cpu_seconds(&self) -> f64 {
        let ticks = |pid| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            let times = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
            Some(
                times
                    .map(|ticks| ticks.parse::<f64>().unwrap())
                    .sum::<f64>(),
            )
        };
        self.processes().into_iter().filter_map(ticks).sum::<f64>() / TICKS_PER_SECOND
    }

    /// Proportional set sizes, which count a shared page once.
    fn megabytes(&self) -> f64 {
        self.processes()
            .into_iter()
            .filter_map(|pid| megabytes_in(pid, "smaps_rollup", "Pss:"))
            .sum()
    }

    /// Also returns the most memory that was seen meanwhile.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> (T, f64) {
        let (running, stopped) = channel::<()>();
        thread::scope(|scope| {
            let sampler = scope.spawn(move || {
                let mut most = 0.0;
                loop {
                    let is_last =
                        stopped.recv_timeout(SAMPLE_INTERVAL) != Err(RecvTimeoutError::Timeout);
                    most = self.megabytes().max(most);
                    if is_last {
                        return most;
                    }
                }
            });
            let result = work();
            drop(running);
            (result, sampler.join().unwrap())
        })
    }
}

/// The node's peak resident size.
pub fn peak_megabytes(node: &mut Node) -> f64 {
    megabytes_in(node.process().pid(), "status", "VmHWM:").expect("this needs Linux's /proc")
}

fn megabytes_in(pid: u32, file: &str, key: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    let kibibytes = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.split_whitespace().next())?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}
