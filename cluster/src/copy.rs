//! The database's copy of the catalog: the leader writes it, and every node checks that it is still theirs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{CatalogCopy, CopyStatus, CopyWrite, Identity, Release};
use tokio::time::{sleep, timeout};

use crate::error::ClusterError;
use crate::progress::Progress;
use crate::raft::{Disk, Group};
use crate::replica::Applied;

/// Under this key a node stores the last position that it knew the copy to have reached.
pub const COPIED_KEY: &str = "copied";
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// `known` is a position that the copy had reached before `stored` was read.
pub fn check_copy(
    log_path: &Path,
    ours: Identity,
    known: u64,
    stored: Option<CopyStatus>,
) -> Result<CopyStatus, ClusterError> {
    let log = log_path.to_owned();
    match stored {
        Some(stored) if stored.identity == ours && stored.position >= known => Ok(stored),
        Some(stored) if stored.identity == ours => Err(ClusterError::DatabaseBehind {
            stored: stored.position,
            known,
            log,
        }),
        _ => {
            let theirs = stored.map(|stored| stored.identity);
            Err(ClusterError::OtherCluster { ours, theirs, log })
        }
    }
}

/// A refusal counts only from the primary. The first answer may come from a server that has just stopped being it.
pub async fn judge_status<C: CatalogCopy, T, E>(
    copy: &C,
    judge: impl Fn(Option<CopyStatus>) -> Result<T, E>,
) -> Result<Result<T, E>, C::Error> {
    if let Ok(accepted) = judge(copy.status().await?) {
        return Ok(Ok(accepted));
    }
    copy.find_primary().await?;
    Ok(judge(copy.status().await?))
}

pub struct Copier<C> {
    pub copy: Arc<C>,
    pub identity: Identity,
    pub release: Release,
    pub group: Group,
    pub progress: Arc<Progress>,
    pub disk: Disk,
    pub log_path: PathBuf,
}

impl<C: CatalogCopy> Copier<C> {
    /// Ends only if the database turns out not to be this node's, or at a level beyond it. `known` is a position it once had.
    ///
    /// Only a write that a leader has seen committed counts as known. What is merely read may be missing on
    /// the standby.
    pub async fn run(self, mut known: u64) -> ClusterError {
        loop {
            let copied = self.progress.copied();
            if copied > known {
                known = copied;
                _ = self.disk.set(COPIED_KEY, &known).await;
            }
            let has_written = match self.checked_status(known).await {
                Some(Ok(stored)) => self.advance(stored).await,
                Some(Err(foreign)) => return foreign,
                None => false,
            };
            if has_written {
                continue;
            }
            if self.must_write(&self.group.replica.read()) {
                sleep(RETRY_INTERVAL).await;
            }
            let due = self.group.replica.until(|applied| self.must_write(applied));
            _ = timeout(CHECK_INTERVAL, due).await;
        }
    }

    /// `None` while the database is away, which the store reports itself.
    async fn checked_status(&self, known: u64) -> Option<Result<CopyStatus, ClusterError>> {
        let check = |stored| {
            let stored = check_copy(&self.log_path, self.identity, known, stored)?;
            self.release.check(stored.level)?;
            Ok(stored)
        };
        judge_status(&*self.copy, check).await.ok()
    }

    fn must_write(&self, applied: &Applied) -> bool {
        self.group.is_leader()
            && applied.catalog.is_open()
            && applied.last_durable_index > self.progress.copied()
    }

    /// Returns whether it has written anything.
    async fn advance(&self, stored: CopyStatus) -> bool {
        let Some(write) = self.next_write(stored) else {
            return false;
        };
        let position = write.position;
        let written = self.copy.write(write).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot copy the catalog to the database");
            false
        });
        if written {
            self.progress.note_copied(position);
        }
        written
    }

    fn next_write(&self, expected: CopyStatus) -> Option<CopyWrite> {
        let applied = self.group.replica.read();
        if !self.must_write(&applied) || applied.index() < expected.position {
            return None;
        }
        let recent = applied.changes_since(expected.position);
        let is_complete = recent.is_none();
        let changes = match recent {
            Some(changes) => changes.into_iter().collect(),
            None => {
                let records = applied.catalog.records().into_iter();
                records.map(|(id, record)| (id, Some(record))).collect()
            }
        };
        Some(CopyWrite {
            expected,
            position: applied.index(),
            next_id: applied.catalog.next_id(),
            level: applied.catalog.level(),
            changes,
            is_complete,
        })
    }
}
