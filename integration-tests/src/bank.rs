//! Moves money between accounts in two steps, each of which must happen exactly once: a debit, which publishes its
//! credit, and that credit.

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::runtime::Builder;

use crate::{Client, Cluster, Postgres};

const ACCOUNTS: u64 = 1000;
const RECONNECTION_PAUSE: Duration = Duration::from_millis(50);

/// Makes the accounts and both queues.
pub fn open(cluster: &Cluster) {
    let arguments = json!({ "x-delivery-limit": -1 });
    let mut client = cluster[1].client();
    client.declare_with("debits", arguments);
    client.declare_with(
        "credits",
        json!({ "x-delivery-limit": -1, "x-delayed-retry-min": 20, "x-delayed-retry-max": 100 }),
    );
    cluster.postgres.sql(&format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
         INSERT INTO accounts SELECT id, 0 FROM generate_series(1, {ACCOUNTS}) id;
         CREATE TABLE transfers (payer int, payee int, amount int)"
    ));
}

pub fn order_transfers(postgres: &Postgres, count: u64) {
    postgres.sql(&format!(
        "WITH new AS (INSERT INTO transfers SELECT ceil({ACCOUNTS} * random()), ceil({ACCOUNTS} * random()), ceil(1e6 * random())
                      FROM generate_series(1, {count}) RETURNING transfers)
         SELECT cardinality(postern.publish_many('', 'debits', array_agg(transfers))) FROM new"
    ));
}

/// How many accounts do not have what all the transfers together should leave them.
pub fn wrong_balances(postgres: &Postgres) -> u64 {
    postgres.number(
        "SELECT count(*) FROM accounts
         LEFT JOIN (SELECT id, sum(amount) AS due
                    FROM (SELECT payee AS id, amount FROM transfers UNION ALL SELECT payer, -amount FROM transfers) entries
                    GROUP BY id) sums USING (id)
         WHERE balance <> coalesce(due, 0)",
    )
}

#[derive(Default)]
pub struct Counts {
    pub done: AtomicU64,
    /// The times that `postern.ack` was false.
    pub repeats: AtomicU64,
    pub deaths: AtomicU64,
    must_stop: AtomicBool,
}

pub struct Workers {
    pub counts: Arc<Counts>,
    threads: Vec<JoinHandle<()>>,
}

struct Worker {
    queue: &'static str,
    nodes: Vec<String>,
    database_url: String,
    counts: Arc<Counts>,
}

impl Workers {
    /// Two for each step. Each dies now and then, at any point, and starts again on any node.
    pub fn start(cluster: &Cluster) -> Self {
        let counts = Arc::<Counts>::default();
        let start = |queue| {
            let worker = Worker {
                queue,
                nodes: cluster
                    .nodes
                    .iter()
                    .map(|node| node.address().to_owned())
                    .collect(),
                database_url: cluster.postgres.url(),
                counts: counts.clone(),
            };
            thread::spawn(move || worker.run())
        };
        let threads = ["debits", "debits", "credits", "credits"].map(start).into();
        Self { counts, threads }
    }

    /// It kills the nodes, for which the workers are waiting.
    pub fn stop(self, cluster: &mut Cluster) {
        self.counts.must_stop.store(true, Ordering::Relaxed);
        cluster.kill_all();
        self.threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    }
}

impl Worker {
    fn run(&self) {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        while !self.counts.must_stop.load(Ordering::Relaxed) {
            runtime.block_on(self.live());
            thread::sleep(RECONNECTION_PAUSE);
        }
    }

    /// Both connections are dropped with no farewell.
    fn survives(&self) -> Option<()> {
        let dies = rand::random_ratio(1, 150);
        self.counts.deaths.fetch_add(dies.into(), Ordering::Relaxed);
        (!dies).then_some(())
    }

    async fn live(&self) -> Option<()> {
        let mut database = PgConnection::connect(&self.database_url).await.ok()?;
        let mut client = Client::on(
            TcpStream::connect(&self.nodes[rand::random_range(0..self.nodes.len())]).ok()?,
        );
        client
            .try_send("CONNECT", json!({ "clientName": "worker" }))
            .ok()?;
        client
            .try_send("AUTH", json!({ "username": "guest", "password": "guest" }))
            .ok()?;
        client
            .try_send(
                "CONSUME",
                json!({ "queueName": self.queue, "prefetch": 10, "receipts": true }),
            )
            .ok()?;
        loop {
            let frame = client
                .read_frame()
                .filter(|frame| frame["success"] != false)?;
            let Some(receipt) = frame["payload"]["headers"]["x-receipt"].as_str() else {
                continue;
            };
            self.survives()?;
            let mut transaction = database.begin().await.ok()?;
            let acking = sqlx::query_scalar("SELECT postern.ack($1)").bind(receipt);
            let is_first: bool = acking.fetch_one(&mut *transaction).await.ok()?;
            if is_first {
                let work = match self.queue {
                    "debits" => "UPDATE accounts SET balance = balance - ($1::jsonb -> 'amount')::int WHERE id = ($1::jsonb -> 'payer')::int
                                 RETURNING postern.publish('', 'credits', $1::jsonb)",
                    _ => "UPDATE accounts SET balance = balance + ($1::jsonb -> 'amount')::int WHERE id = ($1::jsonb -> 'payee')::int",
                };
                sqlx::query(work)
                    .bind(frame["payload"]["body"].to_string())
                    .execute(&mut *transaction)
                    .await
                    .ok()?;
            }
            self.survives()?;
            transaction.commit().await.ok()?;
            let count = if is_first {
                &self.counts.done
            } else {
                &self.counts.repeats
            };
            count.fetch_add(1, Ordering::Relaxed);
            self.survives()?;
            if rand::random() {
                client
                    .try_send(
                        "ACK",
                        json!({ "deliveryTag": frame["payload"]["deliveryTag"] }),
                    )
                    .ok()?;
            }
        }
    }
}
