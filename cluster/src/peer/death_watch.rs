//! Notices at once that another node's process has ended: its host then closes an idle connection to it, and refuses
//! a new one. A node that is only slow, paused or cut off does neither, and is left to its lease.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::NodeId;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::calls::Peers;

const DIAL_INTERVAL: Duration = Duration::from_millis(100);
const QUICK_DIAL: Duration = Duration::from_secs(1);
/// A connection that a firewall has dropped in silence would never report anything.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(60);

pub async fn watch_for_death(peers: Arc<Peers>, node: NodeId) {
    let mut was_connected = false;
    loop {
        let dialled = Instant::now();
        match peers.dial(node).await {
            Ok((mut stream, _)) => {
                was_connected = true;
                _ = timeout(CONNECTION_LIFETIME, stream.read_u8()).await;
                sleep_until(dialled + DIAL_INTERVAL).await;
            }
            Err(error) => {
                // A peer also hangs up on a handshake in which this node has stalled.
                if dialled.elapsed() < QUICK_DIAL
                    && std::mem::take(&mut was_connected)
                    && error.is_refusal()
                {
                    peers.note_dead(node);
                }
                sleep(DIAL_INTERVAL).await;
            }
        }
    }
}
