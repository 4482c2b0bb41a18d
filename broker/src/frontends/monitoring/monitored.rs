//! The parts of a node that Prometheus and health checks look at.

use std::sync::Arc;

use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_seams::Clock;

use crate::admin::Readiness;
use crate::engine::{Metrics, Queues};
use crate::session::Seats;

pub struct Monitored {
    pub cluster: Cluster,
    pub readiness: Arc<Readiness>,
    pub queues: Arc<Queues>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub seats: Arc<Seats>,
    pub clock: Clock,
    pub has_rabbitmq_series: bool,
}
