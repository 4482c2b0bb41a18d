//! Timeouts that several parts share, and the ways in which a starting node waits.

use std::time::Duration;

use postern_catalog::CatalogCopy;
use postern_seams::Thread;
use tokio::time::{Instant, sleep};

use crate::error::ClusterError;

pub const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(30);
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

/// Paces a retry loop, and logs now and then what it is waiting for.
pub struct Retry {
    next_warning: Instant,
}

impl Retry {
    pub fn new() -> Self {
        let next_warning = Instant::now() + PROBE_TIMEOUT;
        Self { next_warning }
    }

    pub async fn pause(&mut self, waiting_for: &str) {
        if Instant::now() >= self.next_warning {
            tracing::warn!("{waiting_for}");
            self.next_warning = Instant::now() + WARNING_INTERVAL;
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Repeats `call` for as long as waiting may mend its error.
pub async fn wait_for_database<C: CatalogCopy, T>(
    copy: &C,
    call: impl AsyncFn(&C) -> Result<T, C::Error>,
) -> Result<T, ClusterError> {
    let mut retry = Retry::new();
    loop {
        match call(copy).await {
            Err(error) if C::may_pass(&error) => {
                let waiting_for = format!("waiting for the database: {error}");
                retry.pause(&waiting_for).await;
            }
            outcome => return outcome.map_err(ClusterError::database),
        }
    }
}

pub async fn run_on<T: Send + 'static>(
    thread: &Thread,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, ClusterError> {
    let outcome = thread.run(work).await;
    outcome.ok_or_else(|| ClusterError::thread("its task has panicked"))
}
