//! Delays, streams, publishing from SQL, and what features cost a queue that does not use them.

use std::time::Duration;

use postern_integration_tests::{Client, Cluster, wait_until};
use serde_json::{Value, json};

use crate::{MOST_MEGABYTES, bench, median_ratio, peak_megabytes, quantile, rate, seconds};

const DELAYED: u64 = 1_000_000;
const ROUNDS: usize = 9;
const STREAM_LENGTHS: [u64; 2] = [500_000, 5_000_000];
const SEEKS: usize = 300;
const SQL_SAMPLES: usize = 1000;

/// Two nodes with a database each, so that the plain queue shares no table with the delayed messages.
pub fn delays() -> bool {
    let mut clusters = [(); 2].map(|()| Cluster::start(1));
    let laden = &clusters[1];
    laden[1].client().declare("q");
    let publish = format!(
        "SELECT count(postern.publish('', 'q', repeat(md5(n::text), 8), delay => '1 day' + n * interval '1 ms'))
         FROM generate_series(1, {DELAYED}) n"
    );
    let publishing = seconds(|| laden.postgres.sql(&publish));
    let routing =
        seconds(|| (1..=10).for_each(|tenth| wait_for_delayed(laden, tenth * DELAYED / 10)));
    println!(
        "{DELAYED} delayed from SQL: published at {:.0}/s, stored at {:.0}/s",
        DELAYED as f64 / publishing,
        DELAYED as f64 / routing
    );
    let ratio = plain_queue_ratio(&clusters);
    clusters[1].wait_for_queue("q", "messages_delayed", DELAYED);
    let [without, with] = clusters
        .each_mut()
        .map(|cluster| peak_megabytes(&mut cluster[1]));
    println!("peak {without:.0} MB without, {with:.0} MB with");
    ratio > 0.9 && with < MOST_MEGABYTES
}

fn plain_queue_ratio(clusters: &[Cluster; 2]) -> f64 {
    median_ratio(ROUNDS, ["without", "with"], |side| {
        clusters
            .iter()
            .for_each(|cluster| _ = cluster.postgres.sql("VACUUM; CHECKPOINT"));
        rate(&bench(&clusters[side][1], "--queue q --duration 4s"))
    })
}

/// A plain queue on a node that also has schedules, used receipts and an ordered queue with a backlog.
pub fn bystander() -> bool {
    let clusters = [(); 2].map(|()| Cluster::start(1));
    let node = &clusters[1][1];
    let mut client = node.client();
    client.declare("ticks");
    let schedule = |number| json!({ "vhost": "/", "name": format!("s{number}"), "cron": "0 3 * * *", "routing_key": "ticks" });
    node.api()
        .post(
            "definitions",
            json!({ "schedules": Vec::from_iter((0..1000).map(schedule)) }),
        )
        .expect(200);
    client.declare_with("ordered", json!({ "x-ordered-by": "routing-key" }));
    bench(
        node,
        &format!(
            "--amqp {} --fanout --keys 1000 --fill ordered --messages 100000",
            node.amqp_address()
        ),
    );
    client.ok(
        "CONSUME",
        json!({ "queueName": "ordered", "prefetch": 100, "receipts": true }),
    );
    let mut application = clusters[1].postgres.session();
    for _ in 0..1000 {
        let receipt = client.delivery()["headers"]["x-receipt"].take();
        application.execute(&format!(
            "SELECT postern.ack('{}')",
            receipt.as_str().unwrap()
        ));
    }
    plain_queue_ratio(&clusters) > 0.9
}

fn wait_for_delayed(cluster: &Cluster, count: u64) {
    wait_until("more are stored", || {
        cluster.metrics().of_queue("q", "messages_delayed") >= Some(count)
    });
}

/// Returns the milliseconds from asking to the first delivery, and that delivery.
fn seek(client: &mut Client, start: Value) -> (f64, Value) {
    let (mut tag, mut delivery) = Default::default();
    let taken = seconds(|| {
        tag = client.ok("CONSUME", json!({ "queueName": "s", "offset": start }))["consumerTag"]
            .take();
        delivery = client.delivery();
    });
    client.ok("CANCEL", json!({ "consumerTag": tag }));
    (taken * 1e3, delivery)
}

pub fn stream_seeks() -> bool {
    let mut streams = STREAM_LENGTHS.map(|length| {
        let cluster = Cluster::start(1);
        let mut client = cluster[1].client();
        client.declare_with("s", json!({ "x-queue-type": "stream" }));
        println!(
            "a stream of {length}, filled at {:.0}/s",
            rate(&bench(
                &cluster[1],
                &format!("--fill s --messages {length}")
            ))
        );
        cluster.postgres.sql("VACUUM; CHECKPOINT");
        (client, length, [Vec::new(), Vec::new()], cluster)
    });
    for _ in 0..SEEKS {
        for (client, length, [by_offset, by_time], _) in &mut streams {
            let offset = rand::random_range(0..*length);
            let (millis, delivery) = seek(client, json!(offset));
            assert_eq!(delivery["offset"], offset);
            by_offset.push(millis);
            by_time.push(seek(client, delivery["createdAt"].clone()).0);
        }
    }
    let [short, long] = streams.map(|(_, _, times, _)| times.map(|times| quantile(times, 0.5)));
    let ratios = [(0, "offset"), (1, "time")].map(|(kind, name)| {
        println!(
            "a seek by {name}: {:.1} ms and {:.1} ms, ratio {:.2}",
            short[kind],
            long[kind],
            long[kind] / short[kind]
        );
        long[kind] / short[kind]
    });
    ratios.iter().all(|ratio| *ratio < 1.5)
}

/// The leader, the owner and the consumer's node all differ. The time includes the commit itself.
pub fn sql_latency() -> bool {
    let cluster = Cluster::start(3);
    let [owner, other] = cluster.others(cluster.leader());
    cluster[owner].client().declare("q");
    let (mut consumer, mut application) = (cluster[other].client(), cluster.postgres.session());
    consumer.consume("q", 10);
    let sample = |_| {
        // Otherwise each publish would come at the same point between two polls.
        std::thread::sleep(Duration::from_micros(rand::random_range(0..40_000)));
        let mut delivery = Value::Null;
        let taken = seconds(|| {
            (
                application.execute("SELECT postern.publish('', 'q', 'm')"),
                delivery = consumer.delivery(),
            )
        });
        consumer.ack(&delivery);
        taken * 1e3
    };
    let millis: Vec<_> = (0..SQL_SAMPLES).map(sample).collect();
    let [p50, p99] = [0.5, 0.99].map(|share| quantile(millis.clone(), share));
    println!("from SQL to delivery: p50 {p50:.1} ms, p99 {p99:.1} ms");
    p99 < 50.0
}
