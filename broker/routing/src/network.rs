//! Follows a message from one exchange through those that it leads to, each at most once.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use postern_catalog::{Catalog, Destination};
use postern_protocol::Message;

use crate::router::{Destinations, distinct};
use crate::table::Table;

/// The exchanges that can be reached from one.
#[derive(Default)]
pub struct Network(HashMap<String, Table>);

impl Network {
    /// Called for every batch, so a binding counts from the moment that it is applied.
    /// `catalog` is called once for each exchange, so that it is not locked while a router is compiled.
    pub fn refresh<C: Deref<Target = Catalog>>(
        &mut self,
        catalog: impl Fn() -> C,
        vhost: &str,
        entry: &str,
    ) {
        let mut old = std::mem::take(&mut self.0);
        let mut names = vec![entry.to_owned()];
        while let Some(name) = names.pop() {
            if !self.0.contains_key(&name)
                && let Some(table) = Table::current(catalog(), vhost, &name, old.remove(&name))
            {
                names.extend(table.onward.values().chain(&table.alternate).cloned());
                self.0.insert(name, table);
            }
        }
    }

    /// `None` if there is no such exchange.
    pub fn route(&self, entry: &str, messages: &[Message]) -> Option<Vec<Destinations>> {
        let first = self.0.get(entry)?;
        let route = |message| {
            if self.0.len() == 1 && first.onward.is_empty() {
                first.step(message)
            } else {
                self.walk(first, message)
            }
        };
        Some(messages.iter().map(route).collect())
    }

    /// All the queues that a message could reach, whatever it holds.
    pub fn reachable_queues(&self, catalog: &Catalog, vhost: &str) -> Destinations {
        let exchanges = self
            .0
            .keys()
            .filter_map(|name| catalog.exchange(vhost, name));
        distinct(
            exchanges
                .flat_map(|bound| bound.bindings.keys())
                .filter_map(|destination| match destination {
                    Destination::Queue(id) => Some(*id),
                    Destination::Exchange(_) => None,
                }),
        )
    }

    /// Whether a message's routing key alone decides where it goes.
    pub fn goes_by_key(&self) -> bool {
        self.0.values().all(|table| table.goes_by_key)
    }

    fn walk(&self, first: &Table, message: &Message) -> Destinations {
        let mut queues = Vec::new();
        let mut tables = vec![first];
        let mut seen = HashSet::from([first.exchange]);
        while let Some(table) = tables.pop() {
            let found = table.step(message);
            queues.extend(found.iter().filter(|id| !table.onward.contains_key(id)));
            let alternate = table.alternate.iter().filter(|_| found.is_empty());
            let onward = found.iter().filter_map(|id| table.onward.get(id));
            let next = onward.chain(alternate).filter_map(|name| self.0.get(name));
            tables.extend(next.filter(|next| seen.insert(next.exchange)));
        }
        distinct(queues)
    }
}

#[cfg(test)]
mod tests;
