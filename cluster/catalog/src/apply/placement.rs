//! Which node owns which queue.

use std::collections::BTreeMap;

use super::{Catalog, NodeState, Outcome, PlacedQueue};
use crate::{Id, NodeId, QueueId};

/// A node keeps the queues that it declares until it has a quarter more than its share, and this many besides.
const SLACK: usize = 8;

/// For each node that takes queues, how many it has or is about to get.
struct Loads(BTreeMap<NodeId, usize>);

impl Loads {
    fn has(&self, node: NodeId) -> bool {
        self.0.contains_key(&node)
    }

    fn share(&self) -> usize {
        self.0.values().sum::<usize>() / self.0.len().max(1)
    }

    fn lightest(&self) -> Option<(NodeId, usize)> {
        self.0
            .iter()
            .map(|(node, load)| (*node, *load))
            .min_by_key(|(_, load)| *load)
    }

    /// Counts the queue for the node that has the fewest, and returns that.
    fn reassign(&mut self, placed: &PlacedQueue) -> Option<NodeId> {
        let (next_owner, load) = self.lightest()?;
        self.0.insert(next_owner, load + 1);
        self.0
            .entry(placed.next_owner.unwrap_or(placed.owner))
            .and_modify(|load| *load -= 1);
        Some(next_owner)
    }
}

impl Catalog {
    pub(super) fn owner_for_new_queue(&self, declarer: NodeId) -> NodeId {
        let loads = self.loads();
        match loads.0.get(&declarer) {
            Some(load) if *load < loads.share() + loads.share() / 4 + SLACK => declarer,
            _ => loads.lightest().map_or(declarer, |(node, _)| node),
        }
    }

    /// Finds a place for each queue whose owner takes none. An owner that can still commit hands it over itself.
    pub(super) fn place_orphans(&mut self) {
        let (mut loads, epoch) = (self.loads(), self.take_id());
        for placed in self.queues.values_mut() {
            if placed
                .next_owner
                .take_if(|next_owner| !loads.has(*next_owner))
                .is_some()
            {
                loads.0.entry(placed.owner).and_modify(|load| *load += 1);
            }
            if loads.has(placed.owner) {
                continue;
            }
            let can_commit = self
                .nodes
                .get(&placed.owner)
                .is_some_and(|owner| owner.state == NodeState::Up && !owner.lacks_database);
            let next_owner = placed.next_owner.or_else(|| loads.reassign(placed));
            match next_owner {
                Some(next_owner) if !can_commit => {
                    (placed.owner, placed.epoch, placed.next_owner) = (next_owner, epoch, None)
                }
                _ => placed.next_owner = next_owner,
            }
        }
    }

    /// Those with more than a full share give first, so that as few queues as possible move.
    pub(super) fn rebalance(&mut self) -> Outcome {
        let mut loads = self.loads();
        for floor in [loads.share() + 1, 0] {
            for placed in self
                .queues
                .values_mut()
                .filter(|placed| placed.next_owner.is_none() && placed.queue.connection.is_none())
            {
                let least = loads.lightest().map_or(0, |(_, load)| load);
                if loads
                    .0
                    .get(&placed.owner)
                    .is_some_and(|load| *load > floor.max(least + 1))
                {
                    placed.next_owner = loads.reassign(placed);
                }
            }
        }
        Outcome::Changed
    }

    pub(super) fn hand_over(&mut self, closed: &[(QueueId, Id)]) -> Outcome {
        let next_epoch = self.take_id();
        for (id, epoch) in closed {
            if let Some(placed) = self
                .queues
                .get_mut(id)
                .filter(|placed| placed.epoch == *epoch)
                && let Some(next_owner) = placed.next_owner.take()
            {
                (placed.owner, placed.epoch) = (next_owner, next_epoch);
            }
        }
        Outcome::Changed
    }

    /// Where no node is fit, a drained one is better than one without the database, and that is better than none.
    fn loads(&self) -> Loads {
        let up = || {
            self.nodes
                .iter()
                .filter(|(id, _)| self.is_up(**id))
                .map(|(id, node)| (*id, (node.lacks_database, node.is_drained)))
        };
        let least_flawed = up().map(|(_, flaws)| flaws).min();
        let mut loads: BTreeMap<_, _> = up()
            .filter(|(_, flaws)| Some(*flaws) == least_flawed)
            .map(|(id, _)| (id, 0))
            .collect();
        for placed in self.queues.values() {
            loads
                .entry(placed.next_owner.unwrap_or(placed.owner))
                .and_modify(|load| *load += 1);
        }
        Loads(loads)
    }
}
