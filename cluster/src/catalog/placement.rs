//! Which node owns which queue, as nodes come and go.

use std::collections::BTreeMap;

use super::{Catalog, Node, NodeState, Outcome, PlacedQueue};
use crate::{NodeId, QueueId};

/// A node keeps the queues that it declares until it has a quarter more than its share, and this many besides.
const SLACK: usize = 8;

impl Catalog {
    pub(super) fn owner_for_new_queue(&self, declarer: NodeId) -> NodeId {
        let loads = self.loads();
        let share = loads.values().sum::<usize>() / loads.len().max(1);
        match loads.get(&declarer) {
            Some(load) if *load < share + share / 4 + SLACK => declarer,
            _ => least_loaded(&loads).unwrap_or(declarer),
        }
    }

    pub(super) fn node_up(&mut self, node: NodeId, up: Node) -> Outcome {
        let boot = up.boot;
        let previous_boot = self.nodes.insert(node, up).and_then(|previous| previous.boot);
        if previous_boot.is_some() && previous_boot != boot {
            self.delete_queues_exclusive_to(node);
            self.delete_queues_where(|placed| placed.owner == node && !placed.queue.options.durable);
            let epoch = self.take_id();
            self.queues
                .values_mut()
                .filter(|placed| placed.owner == node)
                .for_each(|placed| placed.epoch = epoch);
        }
        self.place_orphans();
        Outcome::Changed
    }

    /// `boot` keeps a verdict on one run of a node from striking the next.
    pub(super) fn node_down(&mut self, node: NodeId, boot: Option<u64>, state: NodeState) -> Outcome {
        let Some(known) = self.nodes.get_mut(&node).filter(|known| known.boot == boot) else {
            return Outcome::Unchanged;
        };
        known.state = state;
        if state != NodeState::Silent {
            self.delete_queues_exclusive_to(node);
        }
        self.place_orphans();
        Outcome::Changed
    }

    /// Gives each queue whose owner is not up to the node that has the fewest.
    pub(super) fn place_orphans(&mut self) {
        let mut loads = self.loads();
        let epoch = self.take_id();
        for placed in self.queues.values_mut() {
            if !loads.contains_key(&placed.owner)
                && let Some(heir) = least_loaded(&loads)
            {
                (placed.owner, placed.epoch) = (heir, epoch);
                *loads.entry(heir).or_default() += 1;
            }
        }
    }

    /// How many queues each node that is up owns.
    fn loads(&self) -> BTreeMap<NodeId, usize> {
        let mut loads: BTreeMap<_, _> =
            self.nodes.keys().filter(|id| self.is_up(**id)).map(|id| (*id, 0)).collect();
        for placed in self.queues.values() {
            loads.entry(placed.owner).and_modify(|load| *load += 1);
        }
        loads
    }

    fn delete_queues_exclusive_to(&mut self, node: NodeId) {
        self.delete_queues_where(|placed| placed.queue.connection.is_some_and(|owner| owner.node == node));
    }

    fn delete_queues_where(&mut self, doomed: impl Fn(&PlacedQueue) -> bool) {
        let ids: Vec<QueueId> =
            self.queues().filter(|placed| doomed(placed)).map(|placed| placed.queue.id).collect();
        ids.into_iter().for_each(|id| _ = self.delete_queue(id));
    }
}

fn least_loaded(loads: &BTreeMap<NodeId, usize>) -> Option<NodeId> {
    loads.iter().min_by_key(|(_, load)| **load).map(|(node, _)| *node)
}
