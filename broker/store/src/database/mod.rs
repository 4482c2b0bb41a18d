//! A node's sessions on PostgreSQL. There is a fixed number of them, and all are on one server: the primary.

mod connection;
mod lane;
mod pooler;
mod setup;
mod warden;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use sqlx::Postgres;
use sqlx::postgres::{PgArguments, PgRow};
use tokio::sync::watch;

pub use connection::within;
pub use lane::{Lane, Pool};
pub use warden::Errand;
use warden::Warden;

use super::StoreError;
use super::batch::Batcher;
use super::servers::Server;

/// The warden's, a spare with which it checks a server, and the writer's. The rest are the pool.
const SESSIONS_OUTSIDE_THE_POOL: usize = 3;

pub type Query<'a> = sqlx::query::Query<'a, Postgres, PgArguments>;

pub struct Statement<'a> {
    pub query: Query<'a>,
    /// Where that can be large; it extends the deadline.
    pub bytes_written: usize,
}

impl<'a> From<Query<'a>> for Statement<'a> {
    fn from(query: Query<'a>) -> Self {
        Self {
            query,
            bytes_written: 0,
        }
    }
}

/// Counts the servers that this node has found to be the primary. What a node remembers of one may not hold
/// on the next, and what it reads on an earlier one may be out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PrimaryNumber(u64);

#[derive(Clone, Default, PartialEq, Eq)]
struct Primary {
    number: PrimaryNumber,
    /// Its place among the servers of the URL.
    index: usize,
    /// Tells servers apart where one address leads to different ones, as behind a proxy.
    started_at: String,
    /// The settings that a session takes only when it begins. A change makes every session begin again.
    settings: String,
}

pub struct Database {
    servers: Arc<[Server]>,
    deadline: Duration,
    pool_size: usize,
    primary: watch::Receiver<Primary>,
    warden: Batcher<Warden>,
}

impl Database {
    /// Connects to nothing yet.
    pub fn new(url: &str, deadline: Duration, max_sessions: usize) -> Result<Self, StoreError> {
        let servers: Arc<[Server]> = Server::all_in(url)?.into();
        let (announcer, primary) = watch::channel(Primary::default());
        Ok(Self {
            warden: Batcher::spawn(Warden::new(servers.clone(), deadline, announcer)),
            pool_size: max_sessions
                .saturating_sub(SESSIONS_OUTSIDE_THE_POOL)
                .max(1),
            servers,
            deadline,
            primary,
        })
    }

    /// The warden first makes sure that it is on the primary.
    pub async fn ask_warden(&self, errand: Errand) -> Result<Vec<PgRow>, StoreError> {
        self.warden.submit(errand).await
    }
}
