//! This run of the node's process, which the catalog tells from earlier ones.

use std::sync::atomic::{AtomicBool, Ordering};

use postern_catalog::{Catalog, NodeId, NodeState, RunId};

pub struct Run {
    pub node: NodeId,
    pub id: RunId,
    leaving: AtomicBool,
}

impl Run {
    pub fn new(node: NodeId, id: RunId) -> Self {
        let leaving = AtomicBool::new(false);
        Self { node, id, leaving }
    }

    pub fn is_up(&self, catalog: &Catalog) -> bool {
        let me = catalog.nodes().get(&self.node);
        me.is_some_and(|me| me.state == NodeState::Up && me.run_id == Some(self.id))
    }

    /// Whether the node is removed, or this run should not lead. What is known of an earlier run does not count.
    pub fn is_unfit(&self, catalog: &Catalog) -> bool {
        let me = catalog.nodes().get(&self.node);
        me.is_none_or(|me| me.run_id == Some(self.id) && !catalog.is_fit(self.node))
    }

    pub fn begin_leaving(&self) {
        self.leaving.store(true, Ordering::Relaxed);
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::Relaxed)
    }
}
