//! When a node must stop, and how it stops without a pause for the other nodes' clients.

use std::time::Duration;

use futures_util::future::join3;
use postern_cluster::{Cluster, ClusterError};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::ServeError;
use super::wiring::Parts;

const CONNECTIONS_PATIENCE: Duration = Duration::from_secs(10);
const QUEUES_PATIENCE: Duration = Duration::from_secs(5);
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);

/// Returns when the node cannot go on. One that has been removed from its cluster still stops cleanly.
pub async fn until_ended(cluster: &Cluster, duties: &mut JoinSet<()>) -> Result<(), ServeError> {
    tokio::select! {
        failure = cluster.failure() => match failure {
            ClusterError::NotAMember(_) => tracing::info!("this node has been removed from its cluster"),
            failure => return Err(failure.into()),
        },
        _ = duties.join_next() => return Err(ServeError::Duty),
    }
    Ok(())
}

/// A step that runs out of time loses nothing: the other nodes then take over as they would after a crash.
pub async fn stop(parts: &Parts, stop_http: impl Future<Output = ()>) {
    tracing::info!("stopping");
    let cluster = &parts.base.cluster;
    let connections = &parts.sessions.connections;
    parts.base.stopping.cancel();
    connections.close_all("this node is shutting down; connect to another");
    cluster.begin_leaving().await;
    let closing = join3(
        connections.all_closed(),
        stop_http,
        parts.webhooks.all_stopped(),
    );
    let connections_closed = timeout(CONNECTIONS_PATIENCE, closing).await.is_ok();
    let committing = parts.engine.queues.close_all();
    let commits_finished = timeout(QUEUES_PATIENCE, committing).await.is_ok();
    let queues_handed_over = timeout(LEAVING_PATIENCE, cluster.leave()).await == Ok(Ok(()));
    tracing::info!(
        connections_closed,
        commits_finished,
        queues_handed_over,
        "stopped"
    );
}
