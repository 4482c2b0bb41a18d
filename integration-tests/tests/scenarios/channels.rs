//! One channel's wait holds up no other, and limits on connections hold against a crowd.

use std::net::Shutdown;
use std::thread;

use postern_integration_tests::{Client, Cluster, Wire, wait_until};
use serde_json::json;

const QOS: [u16; 2] = [60, 10];
const QOS_OK: [u16; 2] = [60, 11];
const DECLARE_OK: [u16; 2] = [50, 11];

#[test]
fn a_declare_that_waits_for_the_database_holds_up_only_its_own_channel() {
    let cluster = Cluster::start(1);
    let connect = || {
        Wire::connect(cluster[1].amqp_address())
            .log_in_as("guest", "guest")
            .unwrap()
    };
    let (mut wire, mut hasty) = (connect(), connect());
    wire.open_channel(2).unwrap();
    let mut session = cluster.postgres.session();
    session.execute("BEGIN; LOCK postern.catalog");

    for (wire, queue) in [(&mut wire, "q"), (&mut hasty, "left")] {
        wire.declare(1, queue);
        wire.publish(1, queue, "behind the declare");
        wire.send(1, QOS, &[&[0; 7]]);
    }
    hasty.0.shutdown(Shutdown::Write).unwrap();
    wire.send(2, QOS, &[&[0; 7]]);
    assert_eq!(wire.next_method(), Ok((2, QOS_OK)));
    wire.open_channel(3).unwrap();

    session.execute("COMMIT");
    assert_eq!(
        [wire.next_method(), wire.next_method()],
        [Ok((1, DECLARE_OK)), Ok((1, QOS_OK))]
    );
    for queue in ["q", "left"] {
        cluster.wait_for_queue(queue, "messages_ready", 1);
    }
}

#[test]
fn a_crowd_on_three_nodes_fills_a_limit_and_never_passes_it() {
    const LIMIT: usize = 20;
    let mut cluster = Cluster::start(3);
    let api = cluster[1].api();
    api.put(
        "vhost-limits/%2F/max-connections",
        json!({ "value": LIMIT }),
    )
    .expect(204);
    let addresses = [1, 2, 3].map(|node| cluster[node].amqp_address().to_owned());
    let connect = |node: usize| Wire::connect(&addresses[node - 1]).log_in_as("guest", "guest");
    let mut admitted = thread::scope(|scope| {
        let crowd = Vec::from_iter((0..90).map(|number| {
            scope.spawn(move || Some((number % 3 + 1, connect(number % 3 + 1).ok()?)))
        }));
        Vec::from_iter(crowd.into_iter().filter_map(|each| each.join().unwrap()))
    });
    assert!(
        (LIMIT - 2..=LIMIT).contains(&admitted.len()),
        "{}",
        admitted.len()
    );
    admitted.extend((admitted.len()..LIMIT).map(|_| (3, connect(3).unwrap())));
    let refusal = connect(2).err().unwrap();
    assert_eq!(
        refusal,
        r#"530 NOT_ALLOWED - vhost "/" has reached its limit: max-connections is 20"#
    );
    assert!(Client::log_in(cluster[2].address(), "/", "guest", "guest").is_err());

    let busiest = (1..=3)
        .max_by_key(|id| admitted.iter().filter(|(node, _)| node == id).count())
        .unwrap();
    let [other, _] = cluster.others(busiest);
    cluster[busiest].kill();
    wait_until("the dead node's connections no longer count", || {
        connect(other).is_ok()
    });
}
