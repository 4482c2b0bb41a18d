//! A node's sessions on PostgreSQL. There is a fixed number of them, and all are on one server: the primary.

mod connection;
mod monitor;
mod pool;
mod pooler;
mod session;
mod setup;
mod statement;
mod targets;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

pub use connection::DbConnection;
use monitor::{Monitor, Primary};
pub use monitor::{PrimaryNumber, Request, STALL_LIMIT};
use parking_lot::Mutex;
pub use pool::{AWAIT_DURABILITY, DbPool};
pub use pooler::keeps_sessions_apart;
use postern_seams::Random;
pub use session::DbSession;
use setup::Mark;
pub use setup::{LOCK_ATTEMPTS, LOCK_PAUSE, MARK_CLASS, SERVING_LOCK, log_in};
use sqlx::postgres::PgRow;
pub use statement::{Query, Statement, with_numbers, within};
pub use targets::{SegmentNumber, TABLES, Table, Targets};
use tokio::sync::watch;

use crate::batch::Batcher;
use crate::error::Result;
use crate::servers::Server;

pub struct Database {
    servers: Arc<[Server]>,
    deadline: Duration,
    random: Random,
    primary: watch::Receiver<Primary>,
    monitor: Batcher<Monitor>,
    targets: Mutex<Targets>,
}

impl Database {
    /// Connects to nothing yet.
    pub fn new(url: &str, deadline: Duration, random: Random) -> Result<Self> {
        let servers: Arc<[Server]> = Server::all_in(url)?.into();
        let (announcer, primary) = watch::channel(Primary::default());
        let monitor = Monitor {
            servers: servers.clone(),
            deadline,
            primary: announcer,
            mark: Mark::draw(&random),
            connection: None,
        };
        Ok(Self {
            servers,
            deadline,
            random,
            primary,
            monitor: Batcher::spawn(monitor),
            targets: Mutex::default(),
        })
    }

    pub fn targets(&self) -> Targets {
        *self.targets.lock()
    }

    pub fn set_targets(&self, targets: Targets) {
        *self.targets.lock() = targets;
    }

    /// The monitor first makes sure that it is on the primary.
    pub async fn ask_monitor(&self, request: Request) -> Result<Vec<PgRow>> {
        self.monitor.submit(request).await
    }
}
