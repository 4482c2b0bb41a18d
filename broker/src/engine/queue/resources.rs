//! What a queue's actor is handed.

use std::sync::Arc;

use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_seams::Clock;
use postern_store::Store;

use super::RelayRequests;
use crate::engine::{Metrics, Retries};

pub struct QueueResources {
    pub cluster: Cluster,
    pub store: Arc<Store>,
    pub retries: Arc<Retries>,
    pub relay: Arc<RelayRequests>,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
}
