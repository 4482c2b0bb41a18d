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
mod upgrade;
mod world;

use run::simulate;
use search::{Goal, search};

/// Each of these has shown a fault in the broker. It shows it again only while no change has given it another run.
const KEPT_SEEDS: &[u64] = &[
    8,   // A message that was hidden past the horizon stopped its queue.
    26,  // A founding that had met its deadline undid the next.
    32,  // A node that was removed while it started waited for ever.
    121, // A joining node judged its cluster by the old primary.
    196, // A removed leader of five could not hand the lead over.
    700, // A deposed owner deleted a queue that was in use.
];

fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|text| text.parse().expect(name))
}

#[test]
fn fixed_seeds_break_no_promise() {
    let seeds = KEPT_SEEDS.iter().copied().chain(1..=7);
    let summary = search(seeds, Goal::default());
    assert_eq!(
        summary.faults.len(),
        nemesis::Fault::ALL.len(),
        "some kind of fault never struck"
    );
    assert!(summary.finished_upgrades > 0, "the level never rose");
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
