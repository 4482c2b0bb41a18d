//! The nodes of the cluster, as they come and go.

use super::placement::place_orphans;
use super::queues::delete_queue;
use crate::{
    Catalog, ConnectionId, Level, Node, NodeId, NodeState, Outcome, PlacedQueue, Refusal, RunId,
};

pub fn invite_node(catalog: &mut Catalog, node: NodeId) -> Outcome {
    let is_new = !catalog.nodes.contains_key(&node);
    catalog.nodes.entry(node).or_default();
    Outcome::changed_if(is_new)
}

pub fn remove_node(catalog: &mut Catalog, node: NodeId) -> Result<Outcome, Refusal> {
    if !catalog.nodes.contains_key(&node) {
        return Ok(Outcome::Unchanged);
    }
    let others = catalog.nodes.iter().filter(|(id, _)| **id != node);
    let others = others.filter(|(_, other)| other.state != NodeState::Invited);
    let (up, down): (Vec<_>, Vec<_>) = others.partition(|(id, _)| catalog.is_up(**id));
    if up.len() <= down.len() {
        return Err(Refusal::NoMajorityWithout(node));
    }
    catalog.nodes.remove(&node);
    delete_queues_exclusive_to(catalog, node);
    place_orphans(catalog);
    Ok(Outcome::Changed)
}

pub fn set_drained(
    catalog: &mut Catalog,
    node: NodeId,
    is_drained: bool,
) -> Result<Outcome, Refusal> {
    let could_take_over = |other: &NodeId| *other != node && catalog.is_fit(*other);
    let mut nodes = catalog.nodes.keys();
    if is_drained && catalog.nodes.contains_key(&node) && !nodes.any(could_take_over) {
        return Err(Refusal::NoNextOwner(node));
    }
    amend_node(catalog, node, |known| known.is_drained = is_drained)
}

pub fn amend_node(
    catalog: &mut Catalog,
    node: NodeId,
    amend: impl FnOnce(&mut Node),
) -> Result<Outcome, Refusal> {
    amend(catalog.nodes.get_mut(&node).ok_or(Refusal::NoNode(node))?);
    place_orphans(catalog);
    Ok(Outcome::Changed)
}

pub fn raise_level(catalog: &mut Catalog, level: Level) -> Result<Outcome, Refusal> {
    if level <= catalog.level {
        return Ok(Outcome::Unchanged);
    }
    catalog.check_members_support(level)?;
    catalog.level = level;
    Ok(Outcome::Changed)
}

pub fn node_up(
    catalog: &mut Catalog,
    node: NodeId,
    mut reported: Node,
    spares_others_exclusive_queues: bool,
) -> Result<Outcome, Refusal> {
    let Some(known) = catalog.nodes.get_mut(&node) else {
        return Ok(Outcome::Unchanged);
    };
    // It may have gone back to an older release just as the level rose.
    if let Some(release) = &reported.release
        && release.highest_level < catalog.level
    {
        return Err(Refusal::NotUpgraded(node, catalog.level));
    }
    let was_restarted = known.run_id.is_some() && known.run_id != reported.run_id;
    if known.run_id == reported.run_id {
        reported.is_drained = known.is_drained;
        reported.lacks_database = known.lacks_database;
        reported.times_gone = known.times_gone;
    }
    *known = reported;
    if was_restarted {
        delete_queues_exclusive_to(catalog, node);
        delete_queues_where(catalog, |placed| {
            let is_spared = spares_others_exclusive_queues && placed.queue.connection.is_some();
            placed.owner == node && !placed.queue.options.durable && !is_spared
        });
        let epoch = catalog.take_id();
        for placed in catalog.queues.values_mut().filter(|it| it.owner == node) {
            placed.epoch = epoch;
        }
    }
    place_orphans(catalog);
    Ok(Outcome::Changed)
}

/// `run_id` keeps a verdict on one run of a node from striking the next.
pub fn node_down(
    catalog: &mut Catalog,
    node: NodeId,
    run_id: Option<RunId>,
    state: NodeState,
) -> Outcome {
    let known = catalog.nodes.get_mut(&node);
    let Some(known) = known.filter(|known| known.run_id == run_id) else {
        return Outcome::Unchanged;
    };
    known.state = state;
    if state == NodeState::Gone {
        known.times_gone += 1;
    }
    if state != NodeState::Silent {
        delete_queues_exclusive_to(catalog, node);
    }
    place_orphans(catalog);
    Outcome::Changed
}

fn delete_queues_exclusive_to(catalog: &mut Catalog, node: NodeId) {
    let is_on_node = |connection: ConnectionId| connection.node == node;
    delete_queues_where(catalog, |it| it.queue.connection.is_some_and(is_on_node));
}

fn delete_queues_where(catalog: &mut Catalog, doomed: impl Fn(&PlacedQueue) -> bool) {
    let doomed = catalog.queues().filter(|placed| doomed(placed));
    for id in doomed.map(|placed| placed.queue.id).collect::<Vec<_>>() {
        delete_queue(catalog, id);
    }
}
