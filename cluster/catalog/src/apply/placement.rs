//! Which node owns which queue.

use std::collections::BTreeMap;

use crate::{Catalog, Id, Node, NodeId, NodeState, Outcome, PlacedQueue, QueueId};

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
        let loads = self.0.iter().map(|(node, load)| (*node, *load));
        loads.min_by_key(|(_, load)| *load)
    }

    /// Counts the queue for the node that has the fewest, and returns that.
    fn reassign(&mut self, placed: &PlacedQueue) -> Option<NodeId> {
        let (next_owner, load) = self.lightest()?;
        self.0.insert(next_owner, load + 1);
        self.0
            .entry(placed.bound_for())
            .and_modify(|load| *load -= 1);
        Some(next_owner)
    }
}

pub fn owner_for_new_queue(catalog: &mut Catalog, declarer: NodeId) -> NodeId {
    let loads = loads(catalog);
    match loads.0.get(&declarer) {
        Some(load) if *load < loads.share() + loads.share() / 4 + SLACK => declarer,
        _ => loads.lightest().map_or(declarer, |(node, _)| node),
    }
}

/// Finds a place for each queue whose owner takes none. An owner that can still commit hands it over itself.
pub fn place_orphans(catalog: &mut Catalog) {
    let mut loads = loads(catalog);
    catalog.indexes.note_placements();
    let epoch = catalog.take_id();
    for placed in catalog.queues.values_mut() {
        if placed
            .next_owner
            .take_if(|next| !loads.has(*next))
            .is_some()
        {
            loads.0.entry(placed.owner).and_modify(|load| *load += 1);
        }
        if loads.has(placed.owner) {
            continue;
        }
        let owner = catalog.nodes.get(&placed.owner);
        let can_commit = owner.is_some_and(|it| it.state == NodeState::Up && !it.lacks_database);
        placed.next_owner = placed.next_owner.or_else(|| loads.reassign(placed));
        if !can_commit {
            pass_on(placed, epoch);
        }
    }
}

/// Those with more than a full share give first, so that as few queues as possible move.
pub fn rebalance(catalog: &mut Catalog) -> Outcome {
    let mut loads = loads(catalog);
    catalog.indexes.note_placements();
    for floor in [loads.share() + 1, 0] {
        for placed in catalog.queues.values_mut() {
            if placed.next_owner.is_some() || placed.queue.connection.is_some() {
                continue;
            }
            let least = loads.lightest().map_or(0, |(_, load)| load);
            let load = loads.0.get(&placed.owner);
            if load.is_some_and(|load| *load > floor.max(least + 1)) {
                placed.next_owner = loads.reassign(placed);
            }
        }
    }
    Outcome::Changed
}

pub fn hand_over(catalog: &mut Catalog, closed: &[(QueueId, Id)]) -> Outcome {
    let next_epoch = catalog.take_id();
    catalog.indexes.note_placements();
    for (id, epoch) in closed {
        if let Some(placed) = catalog.queues.get_mut(id)
            && placed.epoch == *epoch
        {
            pass_on(placed, next_epoch);
        }
    }
    Outcome::Changed
}

/// Where no node is fit, a drained one is better than one without the database, and that is better than none.
fn loads(catalog: &mut Catalog) -> Loads {
    let count = || {
        let mut counts = BTreeMap::new();
        for placed in catalog.queues.values() {
            *counts.entry(placed.bound_for()).or_default() += 1;
        }
        counts
    };
    let counts = catalog.indexes.loads.get_or_insert_with(count).clone();
    let up = catalog.nodes.iter().filter(|(id, _)| catalog.is_up(**id));
    let flaws = |node: &Node| (node.lacks_database, node.is_drained);
    let least = up.clone().map(|(_, node)| flaws(node)).min();
    let fittest = up.filter(|(_, node)| Some(flaws(node)) == least);
    Loads(
        fittest
            .map(|(id, _)| (*id, counts.get(id).copied().unwrap_or(0)))
            .collect(),
    )
}

/// Does nothing if the queue has no next owner.
fn pass_on(placed: &mut PlacedQueue, epoch: Id) {
    if let Some(next_owner) = placed.next_owner.take() {
        placed.owner = next_owner;
        placed.epoch = epoch;
    }
}
