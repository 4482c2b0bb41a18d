//! The nodes of the cluster, as they come and go.

use crate::RunId;
use std::collections::BTreeMap;

use super::{Catalog, Node, NodeState, Outcome, PlacedQueue, Refusal};
use crate::{NodeId, QueueId};

impl Catalog {
    pub fn nodes(&self) -> &BTreeMap<NodeId, Node> {
        &self.nodes
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.nodes
            .get(&node)
            .is_some_and(|node| node.state == NodeState::Up)
    }

    /// Whether it should be given queues, or the lead.
    pub fn is_fit(&self, node: NodeId) -> bool {
        self.is_up(node)
            && self
                .nodes
                .get(&node)
                .is_some_and(|node| !node.is_drained && !node.lacks_database)
    }

    pub(super) fn invite_node(&mut self, node: NodeId) -> Outcome {
        let is_new = !self.nodes.contains_key(&node);
        self.nodes.entry(node).or_default();
        Outcome::changed_if(is_new)
    }

    pub(super) fn remove_node(&mut self, node: NodeId) -> Result<Outcome, Refusal> {
        if !self.nodes.contains_key(&node) {
            return Ok(Outcome::Unchanged);
        }
        let others = self
            .nodes
            .iter()
            .filter(|(id, other)| **id != node && other.state != NodeState::Invited);
        let (up, down): (Vec<_>, Vec<_>) = others.partition(|(id, _)| self.is_up(**id));
        if up.len() <= down.len() {
            return Err(Refusal::NoMajorityWithout(node));
        }
        self.nodes.remove(&node);
        self.delete_queues_exclusive_to(node);
        self.place_orphans();
        Ok(Outcome::Changed)
    }

    pub(super) fn set_drained(
        &mut self,
        node: NodeId,
        is_drained: bool,
    ) -> Result<Outcome, Refusal> {
        if is_drained
            && self.nodes.contains_key(&node)
            && !self
                .nodes
                .keys()
                .any(|other| *other != node && self.is_fit(*other))
        {
            return Err(Refusal::NoNextOwner(node));
        }
        self.amend_node(node, |known| known.is_drained = is_drained)
    }

    pub(super) fn amend_node(
        &mut self,
        node: NodeId,
        amend: impl FnOnce(&mut Node),
    ) -> Result<Outcome, Refusal> {
        amend(self.nodes.get_mut(&node).ok_or(Refusal::NoNode(node))?);
        self.place_orphans();
        Ok(Outcome::Changed)
    }

    pub(super) fn node_up(
        &mut self,
        node: NodeId,
        run_id: RunId,
        native_address: String,
        http_address: Option<String>,
        spares_others_exclusive_queues: bool,
    ) -> Outcome {
        let Some(known) = self.nodes.get_mut(&node) else {
            return Outcome::Unchanged;
        };
        let was_restarted = known.run_id.is_some_and(|previous| previous != run_id);
        let kept = if known.run_id == Some(run_id) {
            known.clone()
        } else {
            Node::default()
        };
        *known = Node {
            state: NodeState::Up,
            run_id: Some(run_id),
            native_address: Some(native_address),
            http_address,
            ..kept
        };
        if was_restarted {
            self.delete_queues_exclusive_to(node);
            self.delete_queues_where(|placed| {
                let is_spared = spares_others_exclusive_queues && placed.queue.connection.is_some();
                placed.owner == node && !placed.queue.options.durable && !is_spared
            });
            let epoch = self.take_id();
            self.queues
                .values_mut()
                .filter(|placed| placed.owner == node)
                .for_each(|placed| placed.epoch = epoch);
        }
        self.place_orphans();
        Outcome::Changed
    }

    /// `run_id` keeps a verdict on one run of a node from striking the next.
    pub(super) fn node_down(
        &mut self,
        node: NodeId,
        run_id: Option<RunId>,
        state: NodeState,
    ) -> Outcome {
        let Some(known) = self
            .nodes
            .get_mut(&node)
            .filter(|known| known.run_id == run_id)
        else {
            return Outcome::Unchanged;
        };
        known.state = state;
        if state == NodeState::Gone {
            known.times_gone += 1;
        }
        if state != NodeState::Silent {
            self.delete_queues_exclusive_to(node);
        }
        self.place_orphans();
        Outcome::Changed
    }

    fn delete_queues_exclusive_to(&mut self, node: NodeId) {
        self.delete_queues_where(|placed| {
            placed
                .queue
                .connection
                .is_some_and(|owner| owner.node == node)
        });
    }

    fn delete_queues_where(&mut self, doomed: impl Fn(&PlacedQueue) -> bool) {
        let ids: Vec<QueueId> = self
            .queues()
            .filter(|placed| doomed(placed))
            .map(|placed| placed.queue.id)
            .collect();
        ids.into_iter().for_each(|id| _ = self.delete_queue(id));
    }
}
