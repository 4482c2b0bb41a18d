//! A failed read changes nothing, so it is simply made again. A queue whose reads keep failing is not served.

use std::sync::Arc;
use std::time::Duration;

use postern_store::StoreError;
use tokio::time::{Instant, sleep};

const PAUSE: Duration = Duration::from_millis(200);
/// Longer than a healthy database takes to load a queue, or to answer a read on a new connection.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Retries {
    /// Each read that is stuck holds a clone.
    stuck: Arc<()>,
}

impl Retries {
    pub fn is_any_stuck(&self) -> bool {
        Arc::strong_count(&self.stuck) > 1
    }

    pub async fn until_read<T>(&self, read: impl AsyncFn() -> Result<T, StoreError>) -> T {
        let mut first_failure = None;
        let mut stuck = None;
        loop {
            let error = match read().await {
                Ok(value) => return value,
                Err(error) => error,
            };
            if stuck.is_none()
                && first_failure.get_or_insert_with(Instant::now).elapsed() > STUCK_AFTER
            {
                stuck = Some(self.stuck.clone());
                if !error.may_pass() {
                    tracing::error!(%error, "cannot read a queue");
                }
            }
            tracing::debug!(%error, "cannot read a queue yet");
            sleep(PAUSE).await;
        }
    }
}
