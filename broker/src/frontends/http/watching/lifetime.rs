//! When the broker ends a connection that watches.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::output::{Gone, Output};
use crate::frontends::web::{ApiError, Gate};
use crate::session::Client;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// As for the connections of other protocols.
const LEASE_PATIENCE: Duration = Duration::from_secs(10);
/// Proxies close a connection that has been silent for 30 s or a minute.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

/// Returns why the client must go, so that it logs in again or tries another node.
pub async fn until_ended(gate: &Gate, mut client: Client) -> ApiError {
    let checking = async {
        loop {
            sleep(CHECK_INTERVAL).await;
            if timeout(LEASE_PATIENCE, gate.cluster.leased())
                .await
                .is_err()
            {
                return ApiError::Unavailable(
                    "this node cannot reach a majority of its cluster".into(),
                );
            } else if let Err(error) = client.check_login() {
                return error.into();
            }
        }
    };
    let ended = gate.stopping.run_until_cancelled(checking).await;
    ended.unwrap_or_else(|| ApiError::Unavailable("this node is shutting down; use another".into()))
}

pub async fn send_heartbeats(output: &Output, heartbeat: &[u8]) -> Gone {
    while timeout(HEARTBEAT_INTERVAL, output.closed()).await.is_err()
        && output.send([heartbeat], None).await.is_ok()
    {}
    Gone
}
