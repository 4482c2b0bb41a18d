//! A primary and its synchronous standby, real or modelled, and what can be done to them.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::CatalogCopy;
use postern_integration_tests::{Direction, Postgres, Proxy, wait_until};
use postern_protocol::Timestamp;
use postern_seams::{Clock, Random};
use postern_store::{CommitMetrics, PgStore, ReleaseManifest, Store, StoreError, StoreOptions};
use prometheus::{Histogram, HistogramOpts};

use crate::chance::Chance;
use crate::database::{Database, Driver, start_writers};
use crate::process::Process;

/// Handoffs are numbered from the time at which a store is opened.
const OPENED_AT: Timestamp = Timestamp(1000);

pub trait Servers {
    fn start() -> Self;

    /// No monitor runs, so the store looks for another primary only when it is told to, or after an error.
    async fn open(&self, node: u64) -> (Store, Arc<impl CatalogCopy<Error = StoreError>>);

    async fn publish_from_sql(&self, exchange: &str, json: &str);

    async fn ack(&self, receipt: &str) -> bool;

    async fn lock_tables(&self, during: impl Future<Output = ()>);

    async fn stall_standby(&self, during: impl Future<Output = ()>);

    /// Some or all of those to node 1.
    async fn lose_answers(&self, during: impl Future<Output = ()>);

    fn cancel_waits(&self);

    fn fail_over(&self);

    fn switch_over(&self);
}

pub struct Model(Arc<Database>);

impl Model {
    fn driver(&self, node: u64) -> Driver {
        Driver::new(&self.0, node, Process::default(), node, OPENED_AT)
    }
}

impl Servers for Model {
    fn start() -> Self {
        Self(Database::new(&Chance::new(1)))
    }

    async fn open(&self, node: u64) -> (Store, Arc<impl CatalogCopy<Error = StoreError>>) {
        let driver = self.driver(node);
        start_writers(&driver);
        (driver.store(), Arc::new(driver))
    }

    async fn publish_from_sql(&self, exchange: &str, json: &str) {
        self.driver(0)
            .publish_from_sql(exchange, json.into())
            .await
            .unwrap();
    }

    async fn ack(&self, receipt: &str) -> bool {
        self.driver(0).ack_and_work(receipt, 0).await.unwrap()
    }

    async fn lock_tables(&self, during: impl Future<Output = ()>) {
        self.0.lock_tables(during).await;
    }

    async fn stall_standby(&self, during: impl Future<Output = ()>) {
        self.0.stall_standby(during).await;
    }

    async fn lose_answers(&self, during: impl Future<Output = ()>) {
        self.0.lose_answers_to(1, during).await;
    }

    fn cancel_waits(&self) {
        self.0.cancel_waits();
    }

    fn fail_over(&self) {
        self.0.fail_over();
    }

    fn switch_over(&self) {
        self.0.switch_over();
    }
}

pub struct Real {
    primary: RefCell<Postgres>,
    standby: Postgres,
    replication: Proxy,
    /// Node 1's way to the primary.
    first_path: Proxy,
}

impl Real {
    fn promote(&self) {
        self.standby.sql("SELECT pg_promote(); ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()");
    }
}

impl Servers for Real {
    fn start() -> Self {
        let primary = Postgres::start();
        let mut standby = Postgres::empty();
        let replication = Proxy::to(primary.port);
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
        standby.follow_at(replication.port);
        wait_until("the standby is synchronous", || {
            primary.has_synchronous_standby()
        });
        Self {
            first_path: Proxy::to(primary.port),
            primary: primary.into(),
            standby,
            replication,
        }
    }

    async fn open(&self, node: u64) -> (Store, Arc<impl CatalogCopy<Error = StoreError>>) {
        let first = if node == 1 {
            self.first_path.port
        } else {
            self.primary.borrow().port
        };
        let options = StoreOptions {
            url: &format!(
                "postgres://postern@127.0.0.1:{first},127.0.0.1:{}/postgres",
                self.standby.port
            ),
            deadline: Duration::from_secs(10),
            max_sessions: 6,
            manifest: ReleaseManifest::THIS,
            allows_publication: false,
            clock: Clock::reading(|| OPENED_AT),
            random: Random::seeded(node),
        };
        let unread =
            || Histogram::with_opts(HistogramOpts::new("unread", "Nobody reads it.")).unwrap();
        let metrics = CommitMetrics {
            seconds: unread(),
            new_messages: unread(),
        };
        let store = PgStore::open(options, node, metrics).await.unwrap();
        (store.parts, store.catalog)
    }

    async fn publish_from_sql(&self, exchange: &str, json: &str) {
        self.primary.borrow().sql(&format!(
            "SELECT postern.publish('{exchange}', '', '{json}'::jsonb)"
        ));
    }

    async fn ack(&self, receipt: &str) -> bool {
        self.primary
            .borrow()
            .sql(&format!("SELECT postern.ack('{receipt}')"))
            == "t"
    }

    async fn lock_tables(&self, during: impl Future<Output = ()>) {
        let mut session = self.primary.borrow().session();
        session.execute("BEGIN; LOCK TABLE postern.queues, postern.messages");
        during.await;
        session.execute("COMMIT");
    }

    async fn stall_standby(&self, during: impl Future<Output = ()>) {
        self.replication.hold(Direction::Replies);
        during.await;
        self.replication.release();
    }

    async fn lose_answers(&self, during: impl Future<Output = ()>) {
        self.first_path.lose_replies();
        during.await;
        self.first_path.cut();
    }

    fn cancel_waits(&self) {
        let cancel = "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        self.primary.borrow().sql(cancel);
    }

    fn fail_over(&self) {
        self.primary.borrow_mut().crash();
        self.promote();
    }

    fn switch_over(&self) {
        self.primary
            .borrow()
            .sql("ALTER SYSTEM SET default_transaction_read_only = on; SELECT pg_reload_conf()");
        self.promote();
    }
}
