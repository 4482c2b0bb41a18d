//! What one operation costs a node, with a small catalog and with one near the limits.

use postern_integration_tests::{Client, Cluster, Node, wait_until};
use serde_json::{Value, json};

use crate::brokers::Postern;
use crate::usage::Usage;
use crate::{bench, quantile};

const MOST_RATIO: f64 = 1.5;
const ROUNDS: usize = 3;
const REPEATS: usize = 500;
const IMPORTED: usize = 20_000;
const HELD_BY_EACH: u32 = 50_000;

/// Queues, bindings, and consumers that hold messages.
const SIZES: [(usize, usize, usize); 2] = [(500, 2000, 0), (98_000, 430_000, 4)];

/// Its name, how often it counts as done, and the work. The number differs in each call.
type Operation = (&'static str, usize, fn(&Node, &mut Client, usize));

const OPERATIONS: [Operation; 7] = [
    ("HTTP publish", 1, |node, _, _| {
        _ = node.web().post("publish/held", "{}").expect(202)
    }),
    ("Connect and close", 1, |node, _, _| drop(node.client())),
    ("Declare", 1, |_, client, number| {
        client.declare(&format!("new{number}"))
    }),
    ("Bind, then publish", 1, |_, client, number| {
        let key = format!("new.{number}");
        client.ok(
            "BIND",
            json!({ "exchangeName": "amq.topic", "queueName": "q0", "routingKey": key }),
        );
        client.ok(
            "PUBLISH",
            json!({ "exchangeName": "amq.topic", "routingKey": key, "message": "m" }),
        );
    }),
    ("GET of one queue", 1, |node, _, _| {
        _ = node.api().get("queues/%2F/q1").expect(200)
    }),
    ("PUT of a policy", 1, |node, _, number| {
        let policy = json!({ "pattern": "^q2$", "definition": { "max-length": number } });
        node.api()
            .put("policies/%2F/p", policy)
            .expect(if number == 0 { 201 } else { 204 });
    }),
    ("Importing a binding", IMPORTED, |node, _, number| {
        import(
            node,
            "bindings",
            (0..IMPORTED).map(|index| binding(format!("late{number}.{index}"))),
        );
    }),
];

/// All lead to one queue.
fn binding(key: String) -> Value {
    json!({ "vhost": "/", "source": "amq.topic", "destination": "q0", "destination_type": "queue", "routing_key": key })
}

fn import(node: &Node, section: &str, items: impl Iterator<Item = Value>) {
    for some in Vec::from_iter(items).chunks(IMPORTED) {
        node.api()
            .post("definitions", json!({ section: some }))
            .expect(200);
    }
}

fn populated((queues, bindings, holders): (usize, usize, usize)) -> (Cluster, Vec<Client>) {
    let cluster = Postern::start(1).cluster;
    let node = &cluster[1];
    let queue = |number| json!({ "vhost": "/", "name": format!("q{number}"), "durable": true });
    import(node, "queues", (0..queues).map(queue));
    import(
        node,
        "bindings",
        (0..bindings).map(|number| binding(format!("old.{number}"))),
    );
    bench(
        node,
        &format!(
            "--fill held --messages {}",
            1 + holders * HELD_BY_EACH as usize
        ),
    );
    let hold = |_| {
        let mut client = node.client();
        client.consume("held", HELD_BY_EACH);
        (0..HELD_BY_EACH).for_each(|_| drop(client.delivery()));
        client
    };
    let holders = (0..holders).map(hold).collect();
    node.client().ok(
        "PUBLISH",
        json!({ "exchangeName": "amq.topic", "routingKey": "old.0", "message": "compiles it" }),
    );
    wait_until("all are served", || node.probe("readyz") == Some(200));
    (cluster, holders)
}

/// The two nodes take turns. The median leaves out what a node does now and then whatever its clients do.
pub fn are_flat() -> bool {
    let mut sides = SIZES.map(populated);
    let mut is_met = true;
    for (name, count, operate) in OPERATIONS {
        let repeats = (REPEATS / count).max(1);
        let rounds = (0..ROUNDS).map(|round| {
            sides.each_mut().map(|(cluster, _)| {
                let (usage, mut client) =
                    (Usage(vec![cluster[1].process().pid()]), cluster[1].client());
                let before = usage.cpu_seconds();
                (round * repeats..(round + 1) * repeats)
                    .for_each(|number| operate(&cluster[1], &mut client, number));
                (usage.cpu_seconds() - before) * 1e3 / (repeats * count) as f64
            })
        });
        let rounds = Vec::from_iter(rounds);
        let [small, large] =
            [0, 1].map(|side| quantile(rounds.iter().map(|round| round[side]).collect(), 0.5));
        println!(
            "| {name} | {small:.3} | {large:.3} | {:.2} |",
            large / small
        );
        // It must try its pattern on the name of every queue.
        is_met &= large / small < MOST_RATIO || name == "PUT of a policy";
    }
    is_met
}
