//! The database's copy of the catalog: the leader writes it, and every node checks that it is still theirs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::catalog::{CatalogCopy, CopyStatus, CopyWrite};
use crate::replica::Applied;
use crate::startup::Reminder;
use crate::{Cluster, ClusterError, Config, Identity};

pub const COPIED_KEY: &str = "copied";
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// For a node that is starting, which waits for its database.
pub(crate) async fn patiently<C: CatalogCopy, T>(
    copy: &C,
    call: impl AsyncFn(&C) -> Result<T, C::Error>,
) -> Result<T, ClusterError> {
    let mut reminder = Reminder::new();
    loop {
        match call(copy).await {
            Err(error) if C::may_pass(&error) => {
                reminder
                    .pause(&format!("waiting for the database: {error}"))
                    .await
            }
            outcome => return outcome.map_err(ClusterError::database),
        }
    }
}

impl Config {
    /// `known` is a position that the copy had reached before `stored` was read.
    pub(crate) fn check_copy(
        &self,
        ours: Identity,
        known: u64,
        stored: Option<CopyStatus>,
    ) -> Result<CopyStatus, ClusterError> {
        let log = self.log_path();
        match stored {
            Some(stored) if stored.identity == ours && stored.position >= known => Ok(stored),
            Some(stored) if stored.identity == ours => Err(ClusterError::DatabaseBehind {
                stored: stored.position,
                known,
                log,
            }),
            _ => Err(ClusterError::OtherCluster {
                ours,
                theirs: stored.map(|stored| stored.identity),
                log,
            }),
        }
    }
}

impl Cluster {
    /// On the leader, waits until every change applied so far is in the database.
    pub async fn copied(&self) {
        let index = self.0.replica.read().last_durable_index;
        _ = self
            .0
            .copied
            .subscribe()
            .wait_for(|copied| *copied >= index)
            .await;
    }

    pub(crate) fn note_copied(&self, position: u64) {
        self.0.copied.send_if_modified(|copied| {
            let is_news = position > *copied;
            *copied = position.max(*copied);
            is_news
        });
    }

    /// Ends only if the database turns out not to be this node's. `known` is a position it once had.
    ///
    /// Only a write that a leader has seen committed counts as known. What is merely read may be missing on
    /// the standby.
    pub(crate) async fn keep_copy(
        self,
        copy: Arc<impl CatalogCopy>,
        mut known: u64,
    ) -> ClusterError {
        loop {
            let copied = *self.0.copied.borrow();
            if copied > known {
                known = copied;
                _ = self.0.disk.set(COPIED_KEY, &known).await;
            }
            let has_written = match self.checked_status(&*copy, known).await {
                Some(Ok(stored)) => self.advance_copy(&*copy, stored).await,
                Some(Err(foreign)) => return foreign,
                None => false,
            };
            if has_written {
                continue;
            }
            if self.owes_copy(&self.0.replica.read()) {
                sleep(RETRY_INTERVAL).await;
            }
            _ = timeout(
                CHECK_INTERVAL,
                self.0.replica.until(|applied| self.owes_copy(applied)),
            )
            .await;
        }
    }

    /// `None` while the database is away, which the store reports itself.
    async fn checked_status(
        &self,
        copy: &impl CatalogCopy,
        known: u64,
    ) -> Option<Result<CopyStatus, ClusterError>> {
        let check = |stored| self.0.config.check_copy(self.0.identity, known, stored);
        if let Ok(stored) = check(copy.status().await.ok()?) {
            return Some(Ok(stored));
        }
        // The answer may have come from a server that has just stopped being the primary.
        copy.find_primary().await.ok()?;
        Some(check(copy.status().await.ok()?))
    }

    fn owes_copy(&self, applied: &Applied) -> bool {
        self.is_leader()
            && applied.catalog.is_open()
            && applied.last_durable_index > *self.0.copied.borrow()
    }

    /// Returns whether it has written anything.
    async fn advance_copy(&self, copy: &impl CatalogCopy, stored: CopyStatus) -> bool {
        let Some(write) = self.next_write(stored) else {
            return false;
        };
        let position = write.position;
        let written = copy.write(write).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot copy the catalog to the database");
            false
        });
        if written {
            self.note_copied(position);
        }
        written
    }

    fn next_write(&self, expected: CopyStatus) -> Option<CopyWrite> {
        let applied = self.0.replica.read();
        if !self.owes_copy(&applied) || applied.index() < expected.position {
            return None;
        }
        let recent = applied.changes_since(expected.position);
        let is_complete = recent.is_none();
        let changes = match recent {
            Some(changes) => changes.into_iter().collect(),
            None => applied
                .catalog
                .records()
                .into_iter()
                .map(|(id, record)| (id, Some(record)))
                .collect(),
        };
        Some(CopyWrite {
            expected,
            position: applied.index(),
            next_id: applied.catalog.next_id(),
            changes,
            is_complete,
        })
    }
}
