//! One run: a seed gives a cluster, its load and rounds of faults, and the checker judges what the clients saw.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use postern_checker::check;
use postern_integration_tests::next_release;
use tokio::runtime::{Builder, Handle, RngSeed};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::layer::SubscriberExt;

use crate::chance::Chance;
use crate::clients::Workload;
use crate::nemesis::{Fault, play_round};
use crate::process::strict_tasks;
use crate::world::{World, holds_in_time};

const ROUNDS: usize = 8;
/// Far more than its longest faults and the operator's slowest commands together.
const ROUND_LIMIT: Duration = Duration::from_secs(300);
const FINDINGS_SHOWN: usize = 4;

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub trace: u64,
    pub faults: BTreeMap<Fault, u64>,
    pub virtual_time: Duration,
    pub confirmed: usize,
    pub deliveries: usize,
    pub has_raised_level: bool,
}

/// An error says what went wrong, and how to replay it. `log` chooses what to print, as in `postern=debug,warn`.
pub fn simulate(seed: u64, log: Option<&str>) -> Result<Report, String> {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()))
        .build()
        .expect("a runtime without I/O can be built");
    let run = async {
        let chance = Chance::new(seed);
        let _logging = log.map(|filter| print_log(filter, &chance));
        play(&chance).await
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| strict_tasks().block_on(&runtime, run)));
    let outcome = outcome.unwrap_or_else(|_| Err("a task has panicked; see above".to_owned()));
    outcome.map_err(|cause| {
        format!(
            "seed {seed} fails:\n{cause}\nTo replay it: integration-tests/simulate --seed {seed}"
        )
    })
}

async fn play(chance: &Chance) -> Result<Report, String> {
    let world = World::new(chance, chance.pick(&[3, 3, 3, 5]));
    for machine in &world.machines {
        spawn_local(world.clone().keep_running(machine.clone()));
    }
    until_whole(&world).await?;
    let mut workload = Workload::start(&world).await;
    let mut report = Report::default();
    let mut is_served = workload.is_served_anew().await;
    for _ in 0..ROUNDS {
        if !is_served {
            break;
        }
        let start = chance.elapsed();
        let round = timeout(ROUND_LIMIT, play_round(&world)).await;
        let round =
            round.map_err(|_| format!("an operator got no answer\n{}", world.describe()))?;
        workload.note_mended();
        until_whole(&world).await?;
        is_served = workload.is_served_anew().await;
        workload.note_round(start..chance.elapsed(), &round);
        for fault in round.faults {
            *report.faults.entry(fault).or_default() += 1;
        }
    }
    if is_served {
        workload.finish().await;
    }
    let strays = Handle::current().metrics().num_alive_tasks();
    assert_eq!(
        strays, 0,
        "a task was started outside its node's LocalSet, and would outlive a kill"
    );

    let history = workload.history();
    let findings = check(&history);
    if !findings.is_empty() {
        let shown = findings.iter().take(FINDINGS_SHOWN);
        let lines = Vec::from_iter(shown.map(|it| format!("{:?}: {}", it.breach, it.evidence)));
        return Err(format!(
            "{}\n{} findings; rounds of faults at {:?}",
            lines.join("\n"),
            findings.len(),
            history.faults
        ));
    }
    Ok(Report {
        trace: chance.trace(),
        virtual_time: chance.elapsed(),
        confirmed: history
            .sent
            .values()
            .filter(|sent| sent.outcome.is_confirmed())
            .count(),
        deliveries: history.seen.len(),
        has_raised_level: world.machines[0]
            .cluster()
            .is_some_and(|it| it.catalog().level() == next_release::LEVEL),
        ..report
    })
}

async fn until_whole(world: &Rc<World>) -> Result<(), String> {
    match holds_in_time(|| world.is_whole()).await {
        true => Ok(()),
        false => Err(format!(
            "the cluster is not whole at {:?}\n{}",
            world.chance.elapsed(),
            world.describe()
        )),
    }
}

fn print_log(filter: &str, chance: &Chance) -> impl Sized + use<> {
    let filter: Targets = filter.parse().expect("the log's filter is valid");
    let format = tracing_subscriber::fmt::layer()
        .with_timer(chance.clone())
        .with_ansi(false);
    tracing::subscriber::set_default(tracing_subscriber::registry().with(format).with(filter))
}

impl FormatTime for Chance {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        write!(writer, "{:8.3}", self.elapsed().as_secs_f64())
    }
}
