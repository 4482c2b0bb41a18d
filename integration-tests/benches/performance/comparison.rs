//! Postern against RabbitMQ's quorum queues, under the same AMQP load.

use postern_integration_tests::postern;
use serde_json::Value;

use self::Target::{Latency, Rate};
use crate::brokers::{Broker, Postern, RabbitMq};
use crate::{Choice, chart, quantile, rate, report_of};

const ROUNDS: usize = 3;

/// For Postern's figure divided by RabbitMQ's.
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
const TRIALS: [(&str, usize, &[Load]); 10] = [
    ("small", 1, &[("One queue, 256 B", "", Rate(3.0))]),
    (
        "medium",
        1,
        &[("One queue, 1 KiB", "--size 1024", Rate(2.5))],
    ),
    (
        "large",
        1,
        &[("One queue, 16 KiB", "--size 16384 --window 200", Rate(0.6))],
    ),
    (
        "queues",
        1,
        &[("8 queues", "--queues 8 --window 250", Rate(3.0))],
    ),
    (
        "single",
        1,
        &[("One publish in flight", "--window 1", Rate(1.2))],
    ),
    (
        "latency",
        1,
        &[("p99 at 2,000 a second, ms", "--rate 2000", Latency(1.0))],
    ),
    (
        "backlog",
        1,
        &[
            (
                "Filling to 1 million",
                "--fill q --messages 1000000",
                Rate(2.5),
            ),
            ("Draining them", "--drain q --messages 1000000", Rate(2.5)),
        ],
    ),
    (
        "fanout",
        1,
        &[("Fan-out to 10 queues", "--queues 10 --fanout", Rate(2.0))],
    ),
    (
        "topic",
        1,
        &[("10,000 topic bindings", "--topic-bindings 10000", Rate(2.0))],
    ),
    ("cluster", 3, &[("Three nodes", "", Rate(2.0))]),
];

#[derive(Clone, Copy)]
struct Turn {
    figure: f64,
    cpu_micros_each: f64,
    megabytes: f64,
}

pub fn run(choice: &Choice) -> bool {
    println!("| Load | Postern | RabbitMQ | Ratio | Target | CPU, µs a message | Memory, MB |");
    println!("|---|---|---|---|---|---|---|");
    let (mut bars, mut is_met) = (Vec::new(), true);
    for (_, nodes, loads) in TRIALS
        .into_iter()
        .filter(|(name, ..)| choice.has("rabbitmq", name))
    {
        let mut brokers: [Box<dyn Broker>; 2] = [
            Box::new(Postern::start(nodes)),
            Box::new(RabbitMq::start(nodes)),
        ];
        let mut turns = vec![[Vec::new(), Vec::new()]; loads.len()];
        brokers
            .iter()
            .for_each(|broker| prepare(broker.as_ref(), loads[0].1));
        for side in (0..ROUNDS).flat_map(|_| [0, 1]) {
            for (load, turns) in loads.iter().zip(&mut turns) {
                turns[side].push(take_turn(brokers[side].as_mut(), load));
            }
        }
        for (&(label, _, target), turns) in loads.iter().zip(&turns) {
            let ratio = print_row(label, target, turns);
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
fn bench(broker: &dyn Broker, options: &str) -> Value {
    let addresses = broker.addresses();
    let (mut command, clients) = (
        postern(&["bench", "--amqp", &addresses[0]]),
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
        command.args(["--queue", "q"]);
    }
    report_of(&mut command, options)
}

/// Declares and binds, so that no turn is charged for it, and warms the broker up.
fn prepare(broker: &dyn Broker, options: &str) {
    if !options.contains("--messages") {
        bench(broker, &format!("{options} --duration 3s"));
        broker.tidy();
    }
}

fn take_turn(broker: &mut dyn Broker, (_, options, target): &Load) -> Turn {
    let usage = broker.usage();
    let before = usage.cpu_seconds();
    let (report, megabytes) = usage.watch(|| bench(broker, options));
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
    }
}

/// Returns the ratio of the medians.
fn print_row(label: &str, target: Target, sides: &[Vec<Turn>; 2]) -> f64 {
    let at = |share, of: fn(&Turn) -> f64| {
        sides
            .each_ref()
            .map(|turns| quantile(turns.iter().map(of).collect(), share))
    };
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| at(share, |turn| turn.figure));
    let (digits, target) = match target {
        Rate(least) => (0, format!("≥ {least}")),
        Latency(most) => (1, format!("≤ {most}")),
    };
    let [ours, theirs] = [0, 1].map(|side| {
        format!(
            "{:.digits$} ({:.digits$}–{:.digits$})",
            median[side], least[side], most[side]
        )
    });
    let [cpu, memory] = [
        at(0.5, |turn| turn.cpu_micros_each),
        at(1.0, |turn| turn.megabytes),
    ]
    .map(|[ours, theirs]| format!("{ours:.0}, {theirs:.0}"));
    let ratio = median[0] / median[1];
    println!("| {label} | {ours} | {theirs} | {ratio:.2} | {target} | {cpu} | {memory} |");
    ratio
}
