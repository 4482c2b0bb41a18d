//! Queues that are ordered by key.

use postern_integration_tests::{Cluster, Node};
use serde_json::{Value, json};

use crate::{MOST_MEGABYTES, bench, median_ratio, peak_megabytes, quantile, rate, seconds};

const ROUNDS: usize = 5;
const LEAST_RATIO: f64 = 0.5;
const STUCK: u64 = 1_000_000;
const KEYS: u64 = 10_000_000;
const SAMPLES: usize = 200;

fn with_ordered_queue() -> Cluster {
    let cluster = Cluster::start(1);
    cluster[1]
        .client()
        .declare_with("ordered", json!({ "x-ordered-by": "routing-key" }));
    cluster
}

fn over_amqp(node: &Node, options: &str) -> Value {
    bench(node, &format!("--amqp {} {options}", node.amqp_address()))
}

/// Both while consumers keep up, and from a backlog, where every key has messages that wait.
pub fn against_a_plain_queue() -> bool {
    let cluster = with_ordered_queue();
    let queues = ["plain", "ordered"];
    let load = "--fanout --keys 1000";
    let flowing = median_ratio(ROUNDS, queues, |side| {
        cluster.postgres.sql("VACUUM; CHECKPOINT");
        rate(&over_amqp(
            &cluster[1],
            &format!(
                "{load} --queue {} --consumers 4 --duration 4s",
                queues[side]
            ),
        ))
    });
    println!("from a backlog:");
    let draining = median_ratio(ROUNDS, queues, |side| {
        let backlog = format!("{} --messages 300000", queues[side]);
        over_amqp(&cluster[1], &format!("{load} --fill {backlog}"));
        cluster.postgres.sql("VACUUM; CHECKPOINT");
        rate(&over_amqp(
            &cluster[1],
            &format!("--consumers 4 --drain {backlog}"),
        ))
    });
    flowing.min(draining) >= LEAST_RATIO
}

pub fn large_backlogs() -> bool {
    behind_a_stuck_key() & with_many_keys()
}

/// The milliseconds from publish to delivery for another key, while the queue's first message is held: the first
/// time, and the median.
fn waits_of_another_key(node: &Node) -> [f64; 2] {
    let mut client = node.client();
    client.declare_fanout("side", &["ordered"]);
    client.consume("ordered", 10);
    client.delivery();
    let mut sample = |_| {
        seconds(|| {
            client.ok(
                "PUBLISH",
                json!({ "exchangeName": "side", "routingKey": "other", "message": 1 }),
            );
            assert_eq!(client.take_acked()["routingKey"], "other");
        }) * 1e3
    };
    [sample(0), quantile((0..SAMPLES).map(sample).collect(), 0.5)]
}

fn behind_a_stuck_key() -> bool {
    let [short, long] = [1, STUCK].map(|length| {
        let mut cluster = with_ordered_queue();
        bench(&cluster[1], &format!("--fill ordered --messages {length}"));
        cluster.postgres.sql("VACUUM; CHECKPOINT");
        cluster[1].stop();
        cluster[1].start();
        let [first, median] = waits_of_another_key(&cluster[1]);
        let peak = peak_megabytes(&mut cluster[1]);
        println!("behind {length} of a stuck key: {first:.0} ms after a restart, then {median:.1} ms; peak {peak:.0} MB");
        (median, peak)
    });
    println!("ratio {:.2}", long.0 / short.0);
    long.0 / short.0 < 1.5 && long.1 < MOST_MEGABYTES
}

fn with_many_keys() -> bool {
    let mut cluster = with_ordered_queue();
    let backlog = format!("ordered --messages {KEYS} --size 32");
    let filling = rate(&over_amqp(
        &cluster[1],
        &format!("--fanout --keys {KEYS} --fill {backlog}"),
    ));
    let draining = rate(&over_amqp(&cluster[1], &format!("--drain {backlog}")));
    let peak = peak_megabytes(&mut cluster[1]);
    println!(
        "{KEYS} keys: filled at {filling:.0}/s, drained at {draining:.0}/s; peak {peak:.0} MB"
    );
    peak < MOST_MEGABYTES
}
