//! Postern against RabbitMQ's quorum and classic queues, under the same AMQP load.

use postern_integration_tests::postern;
use serde_json::Value;

use self::Target::{Latency, Rate};
use crate::brokers::{Broker, Postern, RabbitMq};
use crate::{Choice, ceiling, chart, quantile, rate, report_of};

const ROUNDS: usize = 3;
const TURN: &str = "5s";
/// The index of each side's broker, and the type of its queues.
const SIDES: [(usize, &str); 3] = [(0, "quorum"), (1, "quorum"), (1, "classic")];

/// For Postern's figure divided by the quorum queue's.
#[derive(Clone, Copy)]
enum Target {
    /// At least.
    Rate(f64),
    /// At most.
    Latency(f64),
}

/// Its label, the options of `postern bench`, and its target.
type Load = (&'static str, &'static str, Target);

/// Each has a name and a number of nodes, and gets new brokers. A turn runs its loads in order.
const TRIALS: [(&str, usize, &[Load]); 12] = [
    ("small", 1, &[("One queue, 256 B", "", Rate(6.5))]),
    (
        "medium",
        1,
        &[("One queue, 1 KiB", "--size 1024", Rate(5.0))],
    ),
    (
        "page",
        1,
        &[("One queue, 4 KiB", "--size 4096 --window 500", Rate(2.8))],
    ),
    (
        "large",
        1,
        &[("One queue, 16 KiB", "--size 16384 --window 200", Rate(1.1))],
    ),
    (
        "huge",
        1,
        &[("One queue, 256 KiB", "--size 262144 --window 20", Rate(0.8))],
    ),
    (
        "queues",
        1,
        &[("8 queues", "--queues 8 --window 250", Rate(3.0))],
    ),
    (
        "single",
        1,
        &[("One publish in flight", "--window 1", Rate(1.45))],
    ),
    (
        "latency",
        1,
        &[("p99 at 2,000 a second, ms", "--rate 2000", Latency(0.8))],
    ),
    (
        "backlog",
        1,
        &[
            (
                "Filling to 1 million",
                "--fill QUEUE --messages 1000000",
                Rate(2.5),
            ),
            (
                "Draining them",
                "--drain QUEUE --messages 1000000",
                Rate(2.5),
            ),
        ],
    ),
    (
        "fanout",
        1,
        &[("Fan-out to 10 queues", "--queues 10 --fanout", Rate(6.0))],
    ),
    (
        "topic",
        1,
        &[("10,000 topic bindings", "--topic-bindings 10000", Rate(2.0))],
    ),
    ("cluster", 3, &[("Three nodes", "", Rate(2.0))]),
];

/// For the trials that have one: the bytes of a body, the messages of a commit, and the writers.
const CEILINGS: [(&str, ceiling::Load); 7] = [
    ("small", (256, 500, 2)),
    ("medium", (1024, 500, 2)),
    ("page", (4096, 250, 2)),
    ("large", (16_384, 100, 2)),
    ("huge", (262_144, 10, 2)),
    ("single", (256, 1, 1)),
    ("fanout", (256, 5000, 2)),
];

#[derive(Clone, Copy)]
struct Turn {
    figure: f64,
    cpu_micros_each: f64,
    megabytes: f64,
    logged_bytes_each: f64,
    transactions_a_second: f64,
}

pub fn run(choice: &Choice) -> bool {
    println!(
        "| Load | Postern | Quorum | Classic | Ratio | Target | Of the ceiling | CPU, µs a message | Memory, MB | WAL, B a message | Transactions a second |"
    );
    println!("{}|", "|---".repeat(11));
    let (mut bars, mut is_met) = (Vec::new(), true);
    for (name, nodes, loads) in TRIALS
        .into_iter()
        .filter(|(name, ..)| choice.has("rabbitmq", name))
    {
        let mut brokers: [Box<dyn Broker>; 2] = [
            Box::new(Postern::start(nodes)),
            Box::new(RabbitMq::start(nodes)),
        ];
        // A classic queue has no replicas.
        let sides = &SIDES[..if nodes == 1 { 3 } else { 2 }];
        let mut turns = vec![vec![Vec::new(); sides.len()]; loads.len()];
        for &(broker, queue_type) in sides {
            prepare(brokers[broker].as_ref(), queue_type, loads[0].1);
        }
        for (side, &(broker, queue_type)) in (0..ROUNDS).flat_map(|_| sides.iter().enumerate()) {
            for (load, turns) in loads.iter().zip(&mut turns) {
                turns[side].push(take_turn(brokers[broker].as_mut(), queue_type, load));
            }
        }
        drop(brokers);
        let ceiling = CEILINGS
            .into_iter()
            .find(|(of, _)| *of == name)
            .map(|(_, load)| ceiling::measure(load));
        for (&(label, _, target), turns) in loads.iter().zip(&turns) {
            let ratio = print_row(label, target, turns, ceiling);
            is_met &= match target {
                Rate(least) => ratio >= least,
                Latency(most) => ratio <= most,
            };
            bars.extend(matches!(target, Rate(_)).then_some((label, ratio)));
        }
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/comparison.svg");
    std::fs::write(path, chart::of_ratios(&bars)).unwrap();
    println!("The chart is in {path}");
    is_met
}

/// The first node declares, and so owns or leads, the queues. The clients use the last.
fn bench(broker: &dyn Broker, queue_type: &str, options: &str) -> Value {
    let addresses = broker.addresses();
    let (mut command, clients) = (
        postern(&["bench", "--amqp", &addresses[0], "--queue-type", queue_type]),
        addresses.last().unwrap(),
    );
    for (flag, unless) in [
        ("--publisher-address", "--drain"),
        ("--consumer-address", "--fill"),
    ] {
        if !options.contains(unless) {
            command.args([flag, clients]);
        }
    }
    if !options.contains("--messages") {
        command.args(["--queue", queue_type]);
    }
    report_of(&mut command, &options.replace("QUEUE", queue_type))
}

/// Declares and binds, so that no turn is charged for it, and warms the broker up.
fn prepare(broker: &dyn Broker, queue_type: &str, options: &str) {
    if !options.contains("--messages") {
        bench(broker, queue_type, &format!("{options} --duration 2s"));
        broker.tidy();
    }
}

fn take_turn(broker: &mut dyn Broker, queue_type: &str, (_, options, target): &Load) -> Turn {
    let options = match options.contains("--messages") {
        true => options.to_string(),
        false => format!("{options} --duration {TURN}"),
    };
    let usage = broker.usage();
    let (before, logged_before) = (usage.cpu_seconds(), broker.logged());
    let (report, megabytes) = usage.watch(|| bench(broker, queue_type, &options));
    let logged = broker.logged();
    broker.tidy();
    let messages = rate(&report) * report["seconds"].as_f64().unwrap();
    let figure = match target {
        Rate(_) => rate(&report),
        Latency(_) => report["delivery_latency_ms"]["p99"].as_f64().unwrap(),
    };
    Turn {
        figure,
        cpu_micros_each: (usage.cpu_seconds() - before) * 1e6 / messages,
        megabytes,
        logged_bytes_each: (logged[0] - logged_before[0]) / messages,
        transactions_a_second: (logged[1] - logged_before[1]) * rate(&report) / messages,
    }
}

/// Returns the ratio of the medians.
fn print_row(label: &str, target: Target, sides: &[Vec<Turn>], ceiling: Option<f64>) -> f64 {
    let at = |share, of: fn(&Turn) -> f64| {
        Vec::from_iter(
            sides
                .iter()
                .map(|turns| quantile(turns.iter().map(of).collect(), share)),
        )
    };
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| at(share, |turn| turn.figure));
    let (digits, target) = match target {
        Rate(least) => (0, format!("≥ {least}")),
        Latency(most) => (1, format!("≤ {most}")),
    };
    let [ours, quorum, classic] = [0, 1, 2].map(|side| match median.get(side) {
        Some(median) => format!(
            "{median:.digits$} ({:.digits$}–{:.digits$})",
            least[side], most[side]
        ),
        None => String::new(),
    });
    let [cpu, memory] = [
        at(0.5, |turn| turn.cpu_micros_each),
        at(1.0, |turn| turn.megabytes),
    ]
    .map(|all| Vec::from_iter(all.iter().map(|each| format!("{each:.0}"))).join(" / "));
    let logged = at(0.5, |turn| turn.logged_bytes_each)[0];
    let transactions = at(0.5, |turn| turn.transactions_a_second)[0];
    let share = ceiling.map_or_else(String::new, |ceiling| {
        format!("{:.0}% of {ceiling:.0}", 100.0 * median[0] / ceiling)
    });
    let ratio = median[0] / median[1];
    println!(
        "| {label} | {ours} | {quorum} | {classic} | {ratio:.2} | {target} | {share} | {cpu} | {memory} | {logged:.0} | {transactions:.0} |"
    );
    ratio
}
