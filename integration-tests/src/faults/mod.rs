//! Fault runs: real processes under mixed load, faults drawn from a seed, and a checker for what the clients saw.

mod evidence;
mod nemesis;
mod plan;
mod replication;
mod summary;
mod workload;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use evidence::{Findings, keep_logs, time_of_day};
pub use plan::Fault;
use plan::{Planned, Step};
pub use postern_checker::{Breach, Finding, check, history};
use rand::SeedableRng;
use rand::rngs::StdRng;
pub use replication::ReadOnlyBy;
pub use summary::Summary;
use workload::{GaveUp, Workload};
pub use world::World;

/// The third node reaches the servers directly.
const POOLED_NODES: [usize; 2] = [1, 2];

/// Each of `kinds` strikes once in each round, and rounds follow each other for at least `length`.
///
/// A finding is printed as soon as it is made, and fails the run at the end of its round.
pub fn run(seed: u64, kinds: &[Fault], length: Duration) -> Summary {
    run_on(World::start_with_pooled(&POOLED_NODES), seed, kinds, length)
}

/// The same, on a cluster that the caller has prepared.
pub fn run_on(mut world: World, seed: u64, kinds: &[Fault], length: Duration) -> Summary {
    println!("seed {seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let (mut summary, started) = (Summary::default(), Instant::now());
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        while summary.rounds == 0 || started.elapsed() < length {
            play_round(
                &plan::draw_round(kinds, &mut random),
                &mut world,
                &mut summary,
            );
        }
    }));
    summary.length = started.elapsed();
    println!("{summary}");
    if let Err(failure) = outcome {
        match keep_logs(&mut world, seed) {
            Ok(folder) => println!("the logs are in {}", folder.display()),
            Err(error) => println!("the logs could not be kept: {error}"),
        }
        resume_unwind(failure);
    }
    summary
}

/// A round ends with empty queues and a verdict, so neither the history nor the database grows with the run.
fn play_round(steps: &[Step], world: &mut World, summary: &mut Summary) {
    println!("{} round {} begins", time_of_day(), summary.rounds + 1);
    let (mut workload, mut findings) = (Workload::start(world), Findings::default());
    let mut play = || -> Result<(), GaveUp> {
        // A quiet start, in which nothing has an excuse.
        workload.wait_for_progress()?;
        workload.wait_for_progress()?;
        for step in steps {
            let recovery = play_step(step, world, &workload)?;
            summary.add_step(step, recovery);
            findings.update(check(&workload.history()));
        }
        workload.finish(world)
    };
    // The history says whom the run gave up on.
    _ = play();
    let history = workload.history();
    findings.update(check(&history));
    summary.add_round(&history);
    assert!(
        findings.counts.is_empty(),
        "promises were broken: {:?}",
        findings.counts
    );
}

/// Returns the time from mending the faults until all clients were served.
fn play_step(step: &[Planned], world: &mut World, workload: &Workload) -> Result<Duration, GaveUp> {
    let strikes = nemesis::aim(step, world);
    let (start, names) = (
        workload.now(),
        Vec::from_iter(strikes.iter().map(ToString::to_string)),
    );
    println!("{} ({start:.1?}) {}", time_of_day(), names.join(", and "));
    nemesis::carry_out(&strikes, world);
    let recovery = recover(world, workload).and_then(|recovery| {
        // Only now, so that the clients had to be served while the old primary was up.
        if world.is_switching_over() {
            world.finish_switchover();
            return Ok(recovery.max(recover(world, workload)?));
        }
        Ok(recovery)
    });
    let is_outage = step.iter().all(|plan| plan.fault.is_outage());
    workload.note_fault(start, is_outage, &nemesis::severed(&strikes));
    let recovery = recovery?;
    world.condition.ended_nodes.store(0, SeqCst);
    // What is sent from here on has no excuse.
    workload.wait_for_progress()?;
    Ok(recovery)
}

fn recover(world: &mut World, workload: &Workload) -> Result<Duration, GaveUp> {
    let mended_at = workload.note_mended();
    world.wait_until_whole();
    let slowest = workload.wait_for_progress()?;
    let recovery = workload.now() - mended_at;
    println!("    all clients were served {recovery:.1?} after it was mended; the last: {slowest}");
    Ok(recovery)
}
