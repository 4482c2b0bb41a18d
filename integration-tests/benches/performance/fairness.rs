//! The longest that a quiet queue waits beside heavy work on others.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use postern_integration_tests::amqp::{Wait, plain};
use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

use crate::brokers::{Broker, Postern};
use crate::{bench, seconds};

const LONGEST_WAIT: f64 = 0.25;
const PROBE_PAUSE: Duration = Duration::from_millis(10);
const FAN_OUT: usize = 500;
const MOST_LOGGED_BYTES: u64 = 5_000_000;

pub fn all() -> bool {
    let postern = Postern::start(1);
    let cluster = &postern.cluster;
    cluster[1].client().declare("quiet");
    let parts = [fan_out, purge, expiry, large_bodies, large_transaction];
    let run = |part: &fn(&Cluster) -> bool| {
        postern.tidy();
        part(cluster)
    };
    parts.iter().map(run).filter(|is_met| !is_met).count() == 0
}

/// The longest that `probe` takes while `work` runs.
fn longest_during(work: impl FnOnce(), mut probe: impl FnMut() + Send) -> f64 {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let prober = scope.spawn(|| {
            let mut longest = 0.0;
            while !is_over.load(Ordering::Relaxed) {
                longest = seconds(&mut probe).max(longest);
                thread::sleep(PROBE_PAUSE);
            }
            longest
        });
        work();
        is_over.store(true, Ordering::Relaxed);
        prober.join().unwrap()
    })
}

/// A probe is a publish, its confirm and its delivery.
fn beside(cluster: &Cluster, what: &str, work: impl FnOnce()) -> bool {
    let mut client = cluster[1].client();
    client.consume("quiet", 100);
    let mut took = 0.0;
    let longest = longest_during(
        || took = seconds(work),
        || {
            client.publish("quiet", "probe");
            let delivery = client.delivery();
            client.send("ACK", json!({ "deliveryTag": delivery["deliveryTag"] }));
        },
    );
    println!(
        "{what} took {took:.1} s; the quiet queue waited at most {:.0} ms",
        longest * 1e3
    );
    longest < LONGEST_WAIT
}

fn fan_out(cluster: &Cluster) -> bool {
    let amqp = cluster[1].amqp().confirming();
    for queue in (0..FAN_OUT).map(|number| format!("copy{number}")) {
        amqp.declare(&queue, json!({}));
        amqp.bind(&queue, "amq.fanout", "");
    }
    let body = Vec::from_iter((0..1_000_000).map(|_| rand::random::<u8>()));
    let publish = || _ = amqp.send("amq.fanout", "", &body, plain()).wait();
    let (is_fair, logged) = cluster
        .postgres
        .logged_during(|| beside(cluster, "1 MB to 500 queues", publish));
    assert_eq!(
        cluster
            .postgres
            .rows_in("messages WHERE bytes_in_parts > 0"),
        FAN_OUT as u64
    );
    println!("it logged {:.1} MB", logged as f64 / 1e6);
    is_fair && logged < MOST_LOGGED_BYTES
}

fn fill(cluster: &Cluster, queue: &str) {
    let amqp = cluster[1].amqp_address();
    bench(
        &cluster[1],
        &format!("--amqp {amqp} --fill {queue} --messages 1000000"),
    );
}

fn purge(cluster: &Cluster) -> bool {
    fill(cluster, "purged");
    let (mut publisher, mut is_fair) = (cluster[1].client(), false);
    let purge = || {
        _ = cluster[1]
            .api()
            .delete("queues/%2F/purged/contents")
            .expect(204)
    };
    let longest = longest_during(
        || is_fair = beside(cluster, "a purge of a million", purge),
        || publisher.publish("purged", "probe"),
    );
    println!("its own publishes waited at most {:.0} ms", longest * 1e3);
    is_fair && longest < LONGEST_WAIT
}

fn expiry(cluster: &Cluster) -> bool {
    let policy = json!({ "pattern": "^expiring$", "definition": { "message-ttl": 10_000 } });
    cluster[1]
        .api()
        .put("policies/%2F/expiry", policy)
        .expect(201);
    fill(cluster, "expiring");
    let left = "SELECT messages FROM postern.queue_summaries WHERE queue = 'expiring'";
    beside(cluster, "the expiry of a million", || {
        let mut session = cluster.postgres.session();
        wait_until("all have expired", || session.execute(left) == "0");
    })
}

fn large_bodies(cluster: &Cluster) -> bool {
    let options = format!(
        "--amqp {} --size 8000000 --window 4 --queues 2",
        cluster[1].amqp_address()
    );
    beside(cluster, "8 MB publishes at full speed", || {
        _ = bench(&cluster[1], &options)
    })
}

fn large_transaction(cluster: &Cluster) -> bool {
    let (mut client, mut session) = (cluster[1].client(), cluster.postgres.session());
    client.declare("bulk");
    client.declare("later");
    client.consume("later", 100);
    let mut probe = move || {
        session.execute("SELECT postern.publish('', 'later', 'probe')");
        client.take_acked();
    };
    // An inbox that has never been used is polled slowly.
    probe();
    let transaction = || {
        cluster.postgres.sql("SELECT count(postern.publish('', 'bulk', repeat('x', 256))) FROM generate_series(1, 100000)");
        let (mut session, stored) = (
            cluster.postgres.session(),
            "SELECT messages FROM postern.queue_summaries WHERE queue = 'bulk'",
        );
        wait_until("all are stored", || session.execute(stored) == "100000");
    };
    let mut is_fair = false;
    let longest = longest_during(
        || is_fair = beside(cluster, "100,000 publishes from SQL", transaction),
        probe,
    );
    println!(
        "another publish from SQL waited at most {:.0} ms",
        longest * 1e3
    );
    is_fair && longest < LONGEST_WAIT
}
