use postern_integration_tests::amqp::Wait;
use postern_integration_tests::{Cluster, run, wait_until};
use serde_json::json;

use super::{bind, declare, get, publish, rows};

#[test]
fn the_queues_that_need_a_look_are_listed_worst_first() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let amqp = cluster[1].amqp();
    for queue in [
        "held",
        "rejecting",
        "fine",
        "waiting",
        "waiting-long",
        "celery_delayed_3",
    ] {
        declare(&api, queue, json!({}));
    }
    publish(&api, "held", &["a", "b"]);
    let mut hoarder = amqp.consume("held", 0, json!({}));
    let first = hoarder.take();
    publish(&api, "rejecting", &["a"]);
    let mut busy = amqp.consume("rejecting", 1, json!({}));
    let mut in_hand = busy.take();

    publish(&api, "waiting", &["a"]);
    publish(&api, "celery_delayed_3", &["a"]);
    publish(&api, "waiting-long", &["a", "b"]);
    declare(&api, "bytes", json!({ "x-max-length-bytes": 10 }));
    publish(&api, "bytes", &["1234", "5678"]);
    declare(
        &api,
        "keeps",
        json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 }),
    );
    publish(&api, "keeps", &["a"]);
    get(&api, "keeps", 1, "ack_requeue_true");
    bind(&api, "amq.direct", "fine", "failed");
    declare(
        &api,
        "misspelt",
        json!({ "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "fialed" }),
    );
    declare(
        &api,
        "spelt",
        json!({ "x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "failed" }),
    );

    let listed = || {
        rows(
            &api.get("queues?needs_attention=true&sort=attention&sort_reverse=true")
                .expect(200),
            &["name", "problems/0/code"],
        )
    };
    let expected = json!([
        ["bytes", "full"],
        ["misspelt", "dead_letters_dropped"],
        ["keeps", "dead"],
        ["held", "stalled"],
        ["waiting-long", "no_consumer"],
        ["waiting", "no_consumer"],
    ]);
    wait_until("the consumer that settles nothing is found out", || {
        in_hand
            .reject(lapin::options::BasicRejectOptions { requeue: true })
            .wait();
        in_hand = busy.take();
        listed() == expected
    });
    assert!(
        run(
            &mut cluster[1].command(&["queues", "--needs-attention"]),
            b""
        )
        .output()
        .lines()
        .next()
        .unwrap()
        .ends_with("At 8 of its 10 bytes")
    );
    first.ack(Default::default()).wait();
    wait_until("one ack clears it", || {
        api.get("queues/%2F/held").expect(200)["problems"] == json!([])
    });
}
