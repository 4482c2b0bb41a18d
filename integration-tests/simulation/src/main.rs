//! Runs three or five real nodes on one thread, in virtual time, on a simulated network and a model of the database.
//! One seed gives one run, so any failure can be replayed. docs/simulation.md says how to use it.

#[cfg(not(tokio_unstable))]
compile_error!("RUSTFLAGS overrides .cargo/config.toml, so it must include `--cfg tokio_unstable`");

mod chance;
mod clients;
mod clock;
mod contract;
mod database;
mod disk;
mod machine;
mod nemesis;
mod network;
mod node;
mod process;
mod run;
mod search;
mod socket;
mod world;

use run::simulate;
use search::{Goal, search};

/// Each of these once showed a fault in the broker.
const KEPT_SEEDS: &[u64] = &[];

fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|text| text.parse().expect(name))
}

#[test]
fn fixed_seeds_break_no_promise() {
    let seeds = KEPT_SEEDS.iter().copied().chain(1..=6);
    let summary = search(seeds, Goal::default());
    assert_eq!(
        summary.faults.len(),
        nemesis::Fault::ALL.len(),
        "some kind of fault never struck"
    );
}

#[test]
fn one_seed_gives_one_trace() {
    let [first, again, other] =
        [7, 7, 8].map(|seed| simulate(seed, None).unwrap_or_else(|failure| panic!("{failure}")));
    assert_eq!(first, again);
    assert_ne!(first.trace, other.trace);
}

#[test]
#[ignore = "run integration-tests/simulate"]
fn as_asked() {
    if let Some(seed) = variable("SIMULATION_SEED") {
        let log =
            std::env::var("SIMULATION_LOG").unwrap_or_else(|_| "openraft=off,info".to_owned());
        let report = simulate(seed, Some(&log)).unwrap_or_else(|failure| panic!("{failure}"));
        return println!("{report:?}");
    }
    let goal = Goal {
        faults: Some(variable("SIMULATION_FAULTS").unwrap_or(100_000)),
        goes_on: variable("SIMULATION_KEEP_GOING").is_some(),
    };
    search(variable("SIMULATION_FIRST_SEED").unwrap_or(1).., goal);
}
