//! The node's budget for messages. Resident memory is measured in the benchmark.

use postern_integration_tests::{Client, Cluster};

/// The later ones start with little credit, which grows as they read.
#[test]
fn consumers_whose_credit_has_grown_are_served_after_a_reload() {
    const CONSUMERS: usize = 60;
    let mut cluster = Cluster::start(1);
    let body = "x".repeat(30_000);
    let mut publisher = cluster[1].client();
    let subscribe = |number: usize| {
        let (mut client, queue) = (cluster[1].client(), format!("q{number}"));
        client.declare(&queue);
        client.consume(&queue, 100);
        (client, queue)
    };
    let mut consumers: Vec<(Client, String)> = (0..CONSUMERS).map(subscribe).collect();
    let mut pass = |count: usize| {
        for (client, queue) in &mut consumers[CONSUMERS - 3..] {
            publisher.publish_all(queue, vec![body.as_str(); count]);
            (0..count).for_each(|_| assert!(client.take_acked()["body"] == body));
        }
    };
    pass(35);
    cluster.postgres.restart_with("");
    pass(10);
}
