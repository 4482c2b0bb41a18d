//! The commands that declare, bind and delete, and that list connections and consumers.

use postern_integration_tests::{Cluster, run};
use serde_json::json;

#[test]
fn a_topology_is_built_inspected_and_taken_down() {
    let cluster = Cluster::start(1);
    let url = cluster[1].management_url();
    let postern = |words: &str| {
        run(
            cluster[1]
                .command(&Vec::from_iter(words.split(' ')))
                .env("POSTERN_MANAGEMENT_URL", &url),
            b"",
        )
    };
    postern("declare exchange shop --type topic").output();
    let declared = postern("declare queue orders --type quorum -a x-max-length=5 -a x-colour=blue");
    assert_eq!(declared.stderr, "x-colour has no effect.\n");
    postern("declare queue orders").fails_with("inequivalent arg 'x-queue-type'");
    postern("bind shop orders order.#").output();
    postern("bind amq.headers shop --to-exchange -a region=eu").output();
    postern("bind shop missing").fails_with("there is no queue");
    let bindings = "/\t\tqueue\torders\torders\t{}\n/\tamq.headers\texchange\tshop\t\t{\"region\":\"eu\"}\n/\tshop\tqueue\torders\torder.#\t{}\n";
    assert_eq!(postern("bindings").output(), bindings);

    let amqp = cluster[1].amqp();
    let _consumer = amqp.consume("orders", 7, json!({}));
    assert!(
        postern("connections --vhost /")
            .output()
            .contains("\t/\tguest\tAMQP 0-9-1\tpostern@1\t")
    );
    let consumers = postern("consumers").output();
    assert!(
        consumers.starts_with("/\torders\t") && consumers.contains("\t7\ttrue\tup\tguest\t"),
        "{consumers}"
    );

    postern("unbind amq.headers shop --to-exchange").fails_with("there is no binding");
    postern("unbind amq.headers shop --to-exchange -a region=eu").output();
    postern("delete exchange shop --if-unused --yes").fails_with("in use");
    postern("unbind shop orders order.#").output();
    postern("delete exchange shop --if-unused --yes").output();
    postern("delete queue orders").fails_with("add --yes");
    postern("delete queue orders --yes").output();
    assert_eq!(postern("bindings").output(), "");
}
