//! Knows which sessions consume from each queue, so that a new owner can wait for them before it delivers.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use postern_catalog::{NodeId, QueueId};
use postern_cluster::Cluster;
use postern_queue::{CallerId, Reply};

use super::links::{Frame, Links};

pub struct Consuming {
    cluster: Cluster,
    links: Arc<Links>,
    here: Mutex<BTreeSet<(QueueId, CallerId)>>,
}

/// Keeps a caller listed.
pub struct Listing {
    consuming: Arc<Consuming>,
    entry: (QueueId, CallerId),
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.consuming.here.lock().remove(&self.entry);
    }
}

impl Consuming {
    pub fn new(cluster: Cluster, links: Arc<Links>) -> Self {
        Self {
            cluster,
            links,
            here: Mutex::default(),
        }
    }

    /// For a caller that has a consumer on the queue, or holds one of its messages.
    pub fn list(self: &Arc<Self>, queue: QueueId, caller: CallerId) -> Listing {
        self.here.lock().insert((queue, caller));
        Listing {
            consuming: self.clone(),
            entry: (queue, caller),
        }
    }

    pub fn on_this_node(&self, queue: QueueId) -> Vec<CallerId> {
        let all = (queue, CallerId(0))..=(queue, CallerId(u64::MAX));
        let here = self.here.lock();
        here.range(all).map(|(_, caller)| *caller).collect()
    }

    /// `None` if a node that is up does not answer.
    pub async fn on_all_nodes(&self, queue: QueueId) -> Option<BTreeSet<CallerId>> {
        let ask = async |node| match self
            .links
            .ask_node(node, |id| Frame::RollCall(queue, id))
            .await
        {
            Some(Reply::Consuming(callers)) => Some(callers),
            _ => (!self.cluster.catalog().is_up(node)).then(Vec::new),
        };
        let nodes: Vec<NodeId> = self.cluster.catalog().nodes().keys().copied().collect();
        let others = nodes
            .into_iter()
            .filter(|node| *node != self.cluster.node());
        let answers: Option<Vec<_>> = join_all(others.map(ask)).await.into_iter().collect();
        Some(
            answers?
                .into_iter()
                .flatten()
                .chain(self.on_this_node(queue))
                .collect(),
        )
    }
}
