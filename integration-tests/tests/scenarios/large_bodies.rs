//! Bodies that are stored in parts, and the vacuums that free their pages.

use postern_integration_tests::amqp::{Wait, plain};
use postern_integration_tests::{Cluster, each, wait_until};
use rand::SeedableRng;
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use serde_json::json;

const PART: usize = 8104;

/// Around the sizes at which a body gains a part. They do not compress.
fn bodies() -> Vec<String> {
    let mut random = StdRng::seed_from_u64(1);
    let sizes = [
        PART - 1,
        PART,
        1,
        PART + 1,
        2 * PART - 1,
        2 * PART,
        0,
        12 * PART + 5000,
    ];
    sizes
        .map(|size| Alphanumeric.sample_string(&mut random, size))
        .into()
}

fn restart(cluster: &mut Cluster) {
    cluster[1].kill();
    cluster[1].start();
}

fn wait_until_no_part_is_left(cluster: &Cluster) {
    wait_until("no part is left", || {
        cluster.postgres.rows_in("body_parts") == 0
    });
}

#[test]
fn every_reader_gets_them_whole_from_the_database() {
    let (mut cluster, bodies) = (Cluster::start(1), bodies());
    let amqp = cluster[1].amqp().confirming();
    amqp.declare("q", json!({}));
    amqp.publish_all("q", &bodies, plain());
    assert_eq!(cluster.postgres.rows_in("body_parts"), 17);
    restart(&mut cluster);

    let in_sql = "SELECT size || ':' || convert_from(body, 'UTF8') FROM postern.message_contents ORDER BY position";
    let sized = bodies.iter().map(|body| format!("{}:{body}", body.len()));
    assert!(cluster.postgres.sql(in_sql).lines().eq(sized));
    let browsed = cluster[1].api().get("queues/%2F/q/messages").expect(200);
    assert!(each(&browsed["messages"], "payload") == json!(bodies));
    assert!(cluster[1].amqp().drain("q") == bodies);
    wait_until_no_part_is_left(&cluster);
}

#[test]
fn they_are_never_copied_and_stay_whole_through_a_retry_a_dead_letter_and_a_move() {
    let (mut cluster, bodies) = (Cluster::start(1), bodies());
    let (amqp, count) = (cluster[1].amqp().confirming(), bodies.len());
    let retried_once = json!({
        "x-delayed-retry-min": 1, "x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"
    });
    for (queue, arguments) in [
        ("work", retried_once),
        ("dead", json!({})),
        ("moved", json!({})),
    ] {
        amqp.declare(queue, arguments);
    }
    amqp.publish_all("work", &bodies, plain());
    let parts = "SELECT array_agg((xmin, ctid) ORDER BY ctid) FROM postern.body_parts";
    let first_written = cluster.postgres.sql(parts);
    restart(&mut cluster);

    let mut client = cluster[1].client();
    client.consume("work", 100);
    for _ in 0..2 * count {
        let delivery = client.delivery();
        client.nack(&delivery, true);
    }
    cluster.wait_for_queue("dead", "messages_ready", count as u64);
    restart(&mut cluster);
    let order = json!({ "vhost": "/", "queue": "dead", "to_queue": "moved", "reason": "a test" });
    cluster[1].api().post("moves", order).expect(201);
    cluster.wait_for_queue("moved", "messages_ready", count as u64);
    restart(&mut cluster);

    assert_eq!(cluster.postgres.sql(parts), first_written);
    let (mut moved, mut bodies) = (cluster[1].amqp().drain("moved"), bodies);
    moved.sort();
    bodies.sort();
    assert!(moved == bodies);
    wait_until_no_part_is_left(&cluster);
}

#[test]
fn a_body_for_many_queues_is_written_once_and_goes_with_its_last_copy() {
    let mut cluster = Cluster::start(2);
    let queues = Vec::from_iter((0..40).map(|number| format!("q{number}")));
    let queues = Vec::from_iter(queues.iter().map(String::as_str));
    let mut client = cluster[1].client();
    queues.iter().for_each(|queue| client.declare(queue));
    client.declare_fanout("all", &queues);
    let body = Alphanumeric.sample_string(&mut StdRng::seed_from_u64(1), 20 * PART + 100);
    let ((), logged) = cluster.postgres.logged_during(|| {
        cluster[1]
            .amqp()
            .confirming()
            .send("all", "", &body, plain())
            .wait();
        cluster
            .postgres
            .sql(&format!("SELECT postern.publish('all', '', '{body}')"));
        wait_until("every queue has both", || {
            cluster.postgres.rows_in("messages") == 80
        });
    });
    assert!(logged < 8 * body.len() as u64, "{logged} bytes");
    assert_eq!(cluster.postgres.rows_in("body_parts"), 40);
    cluster.kill_all();
    cluster.start_all();

    let amqp = cluster[2].amqp();
    for (number, queue) in queues[1..].iter().enumerate() {
        match number % 3 {
            0 => assert!(amqp.drain(queue) == [&*body; 2]),
            1 => _ = amqp.queue_purge((*queue).into(), Default::default()).wait(),
            _ => {
                _ = amqp
                    .queue_delete((*queue).into(), Default::default())
                    .wait()
            }
        }
    }
    wait_until("only the first queue's copies are left", || {
        ["messages", "released_bodies"].map(|table| cluster.postgres.rows_in(table)) == [2, 0]
    });
    assert!(amqp.drain(queues[0]) == [&*body; 2]);
    wait_until_no_part_is_left(&cluster);
}

#[test]
fn parts_count_towards_a_limit_and_go_with_their_messages() {
    let (mut cluster, body) = (Cluster::start(1), "x".repeat(2 * PART));
    let amqp = cluster[1].amqp().confirming();
    let two_at_most = json!({ "x-max-length-bytes": 2 * body.len() });
    for (queue, arguments) in [
        ("limited", two_at_most),
        ("purged", json!({})),
        ("deleted", json!({})),
    ] {
        amqp.declare(queue, arguments);
        amqp.publish_all(queue, [&body, &body], plain());
    }
    restart(&mut cluster);

    let amqp = cluster[1].amqp().confirming();
    amqp.publish("limited", &body, plain());
    amqp.queue_purge("purged".into(), Default::default()).wait();
    amqp.queue_delete("deleted".into(), Default::default())
        .wait();
    wait_until("two messages are left", || {
        cluster.postgres.rows_in("body_parts") == 4
    });
    assert!(amqp.drain("limited") == [&*body; 2]);
    wait_until_no_part_is_left(&cluster);
}

#[test]
fn parts_are_compressed_with_lz4_if_the_server_has_it() {
    let cluster = Cluster::start(1);
    let mut client = cluster[1].client();
    client.declare("q");
    client.publish("q", "x".repeat(100_000));
    let methods = "SELECT DISTINCT pg_column_compression(bytes) FROM postern.body_parts";
    let offered = cluster
        .postgres
        .sql("SELECT enumvals FROM pg_settings WHERE name = 'default_toast_compression'");
    assert_eq!(
        cluster.postgres.sql(methods),
        if offered.contains("lz4") {
            "lz4"
        } else {
            "pglz"
        }
    );
}

#[test]
fn passing_traffic_is_vacuumed_without_autovacuum() {
    let mut cluster = Cluster::new(1);
    cluster.postgres.restart_with("autovacuum = off\n");
    cluster[1].start();
    let (amqp, body) = (cluster[1].amqp().confirming(), "x".repeat(1 << 20));
    amqp.declare("q", json!({}));
    let mut deliveries = amqp.consume("q", 1, json!({}));
    let vacuumed = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_stat_user_tables WHERE vacuum_count > 0";
    wait_until("the tables have been vacuumed", || {
        amqp.publish("q", &body, plain());
        deliveries.take_acked();
        cluster.postgres.sql(vacuumed) == "body_parts handoffs messages"
    });
}
