//! Fault runs: real processes under mixed load, faults drawn from a seed, and a checker for what the clients saw.

mod checker;
pub mod history;
mod nemesis;
mod workload;
mod world;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

pub use checker::{Breach, Finding, check};
use history::{History, Outcome};
use workload::Workload;
pub use world::World;

/// Every kind of fault strikes once in each round, and rounds follow each other for at least `length`.
pub fn run(seed: u64, length: Duration) -> History {
    println!("seed {seed}");
    let (mut world, mut random, started) = (World::start(), StdRng::seed_from_u64(seed), Instant::now());
    let workload = Workload::start(&world);
    // A quiet start, in which nothing has an excuse.
    (0..4).for_each(|_| workload.wait_for_progress());
    loop {
        let mut round = nemesis::ALL;
        round.shuffle(&mut random);
        for fault in round {
            let mut start = Duration::ZERO;
            let what = fault.strike(&mut world, &mut random, || start = workload.now());
            let mended = workload.now();
            println!("{start:.1?}: {what}");
            world.wait_until_whole();
            workload.wait_for_progress();
            println!("    all clients were served {:.1?} after it was mended", workload.now() - mended);
            workload.note_fault(start, fault.is_outage());
            // What is sent from here on has no excuse.
            workload.wait_for_progress();
        }
        if started.elapsed() >= length {
            return workload.finish(&world);
        }
    }
}

/// Fails with the first findings of each kind.
#[track_caller]
pub fn assert_sound(history: &History) {
    let confirmed =
        history.sent.values().filter(|sent| matches!(sent.outcome, Outcome::Confirmed(_))).count();
    let flagged = history.seen.iter().filter(|seen| seen.is_redelivered == Some(true)).count();
    println!(
        "{} faults; {} messages, {confirmed} confirmed; {} deliveries, {flagged} flagged; {} catalog changes probed",
        history.faults.len(),
        history.sent.len(),
        history.seen.len(),
        history.probes.len(),
    );
    let mut by_breach = BTreeMap::<_, Vec<_>>::new();
    check(history)
        .into_iter()
        .for_each(|finding| by_breach.entry(finding.breach).or_default().push(finding.evidence));
    for (breach, all) in &by_breach {
        println!("{breach:?}, {} times:\n  {}", all.len(), all[..all.len().min(5)].join("\n  "));
    }
    assert!(by_breach.is_empty(), "promises were broken: {:?}", by_breach.keys());
}
