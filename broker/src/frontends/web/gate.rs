//! What every request is checked against, whatever its route.

use std::time::Duration;

use postern_cluster::Cluster;
use postern_memory::IngressMemory;
use tokio_util::sync::CancellationToken;

pub struct Gate {
    pub cluster: Cluster,
    pub stopping: CancellationToken,
    pub ingress: IngressMemory,
    pub body_timeout: Duration,
    pub is_local_mode: bool,
}
