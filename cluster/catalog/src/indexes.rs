//! What is worked out from the catalog, so that one change or look-up costs the same however large that is.
//! None of it is stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::{Binding, BoundExchange, ConnectionId, Destination, Id, NodeId, Queue, QueueId};

/// An exchange's journal also reaches back a quarter of its bindings, which pays for compiling it anew.
const LEAST_JOURNAL: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Indexes {
    /// By the node and the number of their connection.
    exclusive_queues: BTreeSet<(NodeId, u64, QueueId)>,
    pub webhook_queues: BTreeSet<QueueId>,
    /// By a digest of what makes two bindings the same.
    bindings: BTreeSet<(u64, Id)>,
    /// By vhost and destination, the exchanges that lead there.
    sources: BTreeMap<String, BTreeMap<Destination, BTreeSet<String>>>,
    journals: BTreeMap<Id, Journal>,
    /// How many queues each node has, or is about to get. `None` until they are counted again.
    pub loads: Option<BTreeMap<NodeId, usize>>,
    /// Counts the commands that may have changed the place of any queue.
    pub placements: u64,
}

#[derive(Clone, Debug)]
pub struct BindingChange {
    pub id: Id,
    pub binding: Arc<Binding>,
    pub is_added: bool,
}

#[derive(Clone, Debug)]
struct Journal {
    /// It has every change after this revision of its exchange.
    start: u64,
    changes: VecDeque<(u64, BindingChange)>,
    bindings: usize,
}

/// Leaves out what depends on the path by which the state was reached.
impl PartialEq for Indexes {
    fn eq(&self, other: &Self) -> bool {
        (&self.exclusive_queues, &self.bindings, &self.sources)
            == (&other.exclusive_queues, &other.bindings, &other.sources)
            && self.webhook_queues == other.webhook_queues
    }
}

impl Indexes {
    pub fn add_queue(&mut self, queue: &Queue) {
        let key = |connection: ConnectionId| (connection.node, connection.number, queue.id);
        self.exclusive_queues.extend(queue.connection.map(key));
        if queue.webhook.is_some() {
            self.webhook_queues.insert(queue.id);
        }
    }

    pub fn remove_queue(&mut self, queue: &Queue) {
        self.webhook_queues.remove(&queue.id);
        if let Some(ConnectionId { node, number }) = queue.connection {
            self.exclusive_queues.remove(&(node, number, queue.id));
        }
    }

    pub fn exclusive_queues_of(
        &self,
        ConnectionId { node, number }: ConnectionId,
    ) -> impl Iterator<Item = QueueId> {
        let own = self
            .exclusive_queues
            .range((node, number, Id(0))..=(node, number, Id(u64::MAX)));
        own.map(|(.., queue)| *queue)
    }

    pub fn note_placements(&mut self) {
        self.loads = None;
        self.placements += 1;
    }

    pub fn binding_count(&self) -> usize {
        self.bindings.len()
    }

    /// Any binding that is the same as this one is among them.
    pub fn bindings_like(&self, binding: &Binding) -> impl Iterator<Item = Id> {
        let digest = digest(binding);
        self.bindings
            .range((digest, Id(0))..=(digest, Id(u64::MAX)))
            .map(|(_, id)| *id)
    }

    pub fn sources_of(&self, vhost: &str, destination: &Destination) -> Vec<String> {
        let sources = self
            .sources
            .get(vhost)
            .and_then(|of_vhost| of_vhost.get(destination));
        sources.into_iter().flatten().cloned().collect()
    }

    /// `bound` is its exchange, as the change has left it.
    pub fn note_binding(&mut self, bound: &BoundExchange, change: BindingChange) {
        let binding = &*change.binding;
        let of_vhost = self.sources.entry(binding.vhost.clone()).or_default();
        let sources = of_vhost.entry(binding.destination.clone()).or_default();
        if change.is_added {
            self.bindings.insert((digest(binding), change.id));
            sources.insert(binding.exchange.clone());
        } else {
            self.bindings.remove(&(digest(binding), change.id));
            if !bound.bindings.contains_key(&binding.destination) {
                sources.remove(&binding.exchange);
            }
        }
        if sources.is_empty() {
            of_vhost.remove(&binding.destination);
        }
        if of_vhost.is_empty() {
            self.sources.remove(&binding.vhost);
        }
        let new = || Journal {
            start: bound.revision.saturating_sub(1),
            changes: VecDeque::new(),
            bindings: 0,
        };
        self.journals
            .entry(bound.exchange.id)
            .or_insert_with(new)
            .add(bound.revision, change);
    }

    /// For a catalog that has been read whole, and so has no history.
    pub fn add_exchange(&mut self, bound: &BoundExchange) {
        for (id, binding) in bound.bindings.values().flatten() {
            let change = BindingChange {
                id: *id,
                binding: binding.clone(),
                is_added: true,
            };
            self.note_binding(bound, change);
        }
        if let Some(journal) = self.journals.get_mut(&bound.exchange.id) {
            journal.start = bound.revision;
            journal.changes = VecDeque::new();
        }
    }

    pub fn forget_exchange(&mut self, exchange: Id) {
        self.journals.remove(&exchange);
    }

    pub fn binding_changes(&self, exchange: Id, after: u64) -> Option<Vec<BindingChange>> {
        let journal = self
            .journals
            .get(&exchange)
            .filter(|journal| journal.start <= after)?;
        let first = journal
            .changes
            .partition_point(|(revision, _)| *revision <= after);
        Some(
            journal
                .changes
                .range(first..)
                .map(|(_, change)| change.clone())
                .collect(),
        )
    }
}

impl Journal {
    fn add(&mut self, revision: u64, change: BindingChange) {
        self.bindings = self
            .bindings
            .saturating_add_signed(if change.is_added { 1 } else { -1 });
        self.changes.push_back((revision, change));
        let excess = self
            .changes
            .len()
            .saturating_sub(LEAST_JOURNAL + self.bindings / 4);
        if let Some((dropped, _)) = self.changes.drain(..excess).next_back() {
            self.start = dropped;
        }
    }
}

/// Equal numbers may be written in different ways, so each counts as a float.
fn digest(binding: &Binding) -> u64 {
    let mut hasher = DefaultHasher::new();
    (
        &binding.vhost,
        &binding.exchange,
        &binding.destination,
        &binding.routing_key,
    )
        .hash(&mut hasher);
    for (name, value) in &binding.arguments {
        let number = value
            .as_whole_number()
            .map(|number| (number as f64).to_bits());
        (name, value.as_text(), number).hash(&mut hasher);
    }
    hasher.finish()
}
