//! Work that happens exactly once: with receipts, and from a table that is read with `SKIP LOCKED`.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use postern_integration_tests::{Client, Cluster, wait_until};
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::runtime::Builder;

use crate::{bench, median_ratio, seconds};

const ROUNDS: usize = 5;
const JOBS: i64 = 20_000;
const WORKERS: usize = 8;
const TAKE_FROM_TABLE: &str = "DELETE FROM jobs WHERE id = (SELECT id FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING body";

/// Each job is one transaction, which takes it and records it as done.
async fn work(url: &str, mut consumer: Option<Client>, left: &AtomicI64) -> sqlx::Result<()> {
    let mut database = PgConnection::connect(url).await?;
    while left.fetch_sub(1, Ordering::Relaxed) > 0 {
        let delivery = consumer.as_mut().map(Client::delivery);
        let mut transaction = database.begin().await?;
        match &delivery {
            Some(delivery) => {
                let acking = sqlx::query_scalar("SELECT postern.ack($1)")
                    .bind(delivery["headers"]["x-receipt"].as_str());
                let is_first: bool = acking.fetch_one(&mut *transaction).await?;
                assert!(is_first);
            }
            None => drop(
                sqlx::query(TAKE_FROM_TABLE)
                    .fetch_one(&mut *transaction)
                    .await?,
            ),
        }
        sqlx::query("INSERT INTO done DEFAULT VALUES")
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
    }
    Ok(())
}

fn rate_with(cluster: &Cluster, has_receipts: bool) -> f64 {
    cluster.postgres.sql(&format!(
        "DROP TABLE IF EXISTS jobs, done; CREATE TABLE done ();
         CREATE TABLE jobs (id bigserial PRIMARY KEY, body text NOT NULL);
         INSERT INTO jobs (body) SELECT repeat(md5(n::text), 8) FROM generate_series(1, {JOBS}) n"
    ));
    // More than is taken, so that no worker waits for what another has prefetched.
    bench(&cluster[1], &format!("--fill q --messages {}", 2 * JOBS));
    cluster.postgres.sql("VACUUM ANALYZE; CHECKPOINT");
    let (url, left) = (cluster.postgres.url(), AtomicI64::new(JOBS));
    let worker = || {
        let consumer = has_receipts.then(|| {
            let mut client = cluster[1].client();
            client.ok(
                "CONSUME",
                json!({ "queueName": "q", "prefetch": 200, "receipts": true }),
            );
            client
        });
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(work(&url, consumer, &left)).unwrap();
    };
    let taken = seconds(|| {
        thread::scope(|scope| (0..WORKERS).for_each(|_| _ = scope.spawn(worker)));
        wait_until("the messages have left the queue", || {
            cluster.postgres.rows_in("acks") == 0
        });
    });
    assert_eq!(
        cluster.postgres.number("SELECT count(*) FROM done"),
        JOBS as u64
    );
    cluster[1].api().delete("queues/%2F/q").expect(204);
    JOBS as f64 / taken
}

pub fn against_a_table() -> bool {
    let cluster = Cluster::start(1);
    median_ratio(ROUNDS, ["table", "receipts"], |side| {
        rate_with(&cluster, side == 1)
    });
    true
}
