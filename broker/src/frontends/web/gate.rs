//! What every request is checked against, whatever its route.

use std::time::Duration;

use postern_cluster::Cluster;
use postern_memory::IngressMemory;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Gate {
    pub cluster: Cluster,
    pub stopping: CancellationToken,
    pub ingress: IngressMemory,
    pub body_timeout: Duration,
    pub is_local_mode: bool,
    /// Those of other sites whose pages may call. `None` where no setting could list any.
    pub origins: Option<Vec<String>>,
}
