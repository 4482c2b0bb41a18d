//! Finds the primary among the hosts of a URL, and opens sessions on it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sqlx::PgConnection;
use tokio::time::timeout;

use super::StoreError;
use super::servers::Server;

const SLOWEST_BYTES_PER_SECOND: usize = 4 << 20;
const OLDEST_VERSION: u32 = 14;

/// These override whatever the server, the database or the role has set.
const SESSION_SETTINGS: [(&str, &str); 17] = [
    ("synchronous_commit", "on"),
    ("default_transaction_isolation", "read committed"),
    // A cancelled write has an unknown outcome, so deadlines close the connection instead.
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    // A plan that is cached while a table is nearly empty must still be right when it is full.
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("max_parallel_workers_per_gather", "0"),
    ("jit", "off"),
    ("work_mem", "32MB"),
    // The default, pglz, takes longer over a large body than all the rest of its commit.
    ("default_toast_compression", "lz4"),
    // The server drops the sessions, and so the locks, of a machine that has vanished.
    ("tcp_keepalives_idle", "10"),
    ("tcp_keepalives_interval", "5"),
    ("tcp_keepalives_count", "3"),
    // A failed statement must not put message bodies in the server's log.
    ("log_parameter_max_length_on_error", "0"),
];

pub struct Database {
    hosts: Vec<Server>,
    /// The host that was last found to be the primary.
    preferred: AtomicUsize,
    pub deadline: Duration,
}

impl Database {
    pub fn new(url: &str, deadline: Duration) -> Result<Self, StoreError> {
        Ok(Self { hosts: Server::all_in(url)?, preferred: AtomicUsize::new(0), deadline })
    }

    pub async fn connect(&self) -> Result<PgConnection, StoreError> {
        let first = self.preferred.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for index in (first..self.hosts.len()).chain(0..first) {
            let host = &self.hosts[index];
            let cause = match timeout(host.connect_timeout(self.deadline), open_session(host)).await {
                Ok(Ok(Some(connection))) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return Ok(connection);
                }
                Ok(Ok(None)) => "is a standby or read-only".to_owned(),
                Ok(Err(StoreError::Failed(cause))) => format!("failed ({cause})"),
                Ok(Err(error)) => return Err(error),
                Err(_) => "did not answer".to_owned(),
            };
            causes.push(format!("{host} {cause}"));
        }
        Err(StoreError::Unreachable(causes.join("; ")))
    }

    /// sqlx has no keepalive, so without a deadline a call to a vanished host would never end.
    pub async fn within_deadline<T>(
        &self,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        self.within_deadline_for(0, call).await
    }

    /// A fan-out multiplies a message by its queues. With a fixed deadline, a large one would be retried for ever.
    pub async fn within_deadline_for<T>(
        &self,
        bytes_written: usize,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, StoreError> {
        let deadline = self.deadline + Duration::from_secs((bytes_written / SLOWEST_BYTES_PER_SECOND) as u64);
        Ok(timeout(deadline, call).await.map_err(|_| StoreError::TimedOut(deadline))??)
    }
}

/// `None` if the server takes no writes.
async fn open_session(host: &Server) -> Result<Option<PgConnection>, StoreError> {
    let mut connection = host.log_in().await.map_err(|error| StoreError::Failed(error.to_string()))?;
    let version = connection.server_version_num().map_or(OLDEST_VERSION, |number| number / 10_000);
    if version < OLDEST_VERSION {
        return Err(StoreError::TooOld(version));
    }
    // A server may have been built without lz4.
    let writable: bool = sqlx::query_scalar(
        "SELECT count(set_config(setting.name, value, false)) > 0 AND current_setting('transaction_read_only') = 'off'
         FROM unnest($1::text[], $2::text[]) AS setting (name, value)
         WHERE value <> 'lz4' OR (SELECT 'lz4' = ANY (enumvals) FROM pg_settings s WHERE s.name = setting.name)",
    )
    .bind(SESSION_SETTINGS.map(|(name, _)| name))
    .bind(SESSION_SETTINGS.map(|(_, value)| value))
    .fetch_one(&mut connection)
    .await?;
    Ok(writable.then_some(connection))
}
