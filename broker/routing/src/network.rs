//! Follows a message from one exchange through those that it leads to, each at most once.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use postern_catalog::{BoundExchange, Catalog, Destination, Id};
use postern_protocol::Message;
use postern_protocol::routing::Routing;

use crate::consistent_hash::ConsistentHash;
use crate::direct::Direct;
use crate::fanout::Fanout;
use crate::headers::Headers;
use crate::router::{Destinations, Route, Router, distinct};
use crate::topic::Topic;

/// One exchange, compiled.
struct Table {
    /// The exchange's id and revision at the time, and the policies' revision.
    version: (Id, u64, u64),
    router: Box<dyn Router>,
    /// The names of those of the router's destinations that are exchanges.
    onward: HashMap<Id, String>,
    alternate: Option<String>,
}

impl Table {
    fn step(&self, message: &Message) -> Destinations {
        let first = self.router.route(message.routing_key(), message);
        if !self.router.uses_keys() || message.other_keys().next().is_none() {
            return first;
        }
        let route = |key| self.router.route(key, message).to_vec();
        let others = message.other_keys().flat_map(route);
        distinct(others.chain(first.iter().copied()))
    }
}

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
                && let Some(table) = current_table(catalog(), vhost, &name, old.remove(&name))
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

    fn walk(&self, first: &Table, message: &Message) -> Destinations {
        let mut queues = Vec::new();
        let mut tables = vec![first];
        let mut seen = HashSet::from([first.version.0]);
        while let Some(table) = tables.pop() {
            let found = table.step(message);
            queues.extend(found.iter().filter(|id| !table.onward.contains_key(id)));
            let alternate = table.alternate.iter().filter(|_| found.is_empty());
            let onward = found.iter().filter_map(|id| table.onward.get(id));
            let next = onward.chain(alternate).filter_map(|name| self.0.get(name));
            tables.extend(next.filter(|next| seen.insert(next.version.0)));
        }
        distinct(queues)
    }
}

fn current_table(
    catalog: impl Deref<Target = Catalog>,
    vhost: &str,
    name: &str,
    old: Option<Table>,
) -> Option<Table> {
    let bound = catalog.exchange(vhost, name)?;
    let version = (bound.exchange.id, bound.revision, catalog.policy_revision());
    if old.as_ref().is_some_and(|old| old.version == version) {
        return old;
    }
    let routing = bound.exchange.options.routing().ok()?;
    let alternate = catalog.alternate_of(&bound.exchange);
    let (routes, onward) = routes(&catalog, bound);
    drop(catalog);
    Some(Table {
        version,
        router: compile(routing, &routes),
        onward,
        alternate,
    })
}

fn routes(catalog: &Catalog, bound: &BoundExchange) -> (Vec<Route>, HashMap<Id, String>) {
    let mut routes = Vec::new();
    let mut onward = HashMap::new();
    for (destination, bindings) in &bound.bindings {
        let to = match destination {
            Destination::Queue(id) => *id,
            Destination::Exchange(name) => {
                let Some(next) = catalog.exchange(&bound.exchange.vhost, name) else {
                    continue;
                };
                onward.insert(next.exchange.id, name.clone());
                next.exchange.id
            }
        };
        let bindings = bindings.values().cloned();
        routes.extend(bindings.map(|binding| Route { to, binding }));
    }
    (routes, onward)
}

fn compile(routing: Routing, routes: &[Route]) -> Box<dyn Router> {
    match routing {
        Routing::Direct => Box::new(Direct::new(routes)),
        Routing::Fanout => Box::new(Fanout::new(routes)),
        Routing::Topic => Box::new(Topic::new(routes)),
        Routing::Headers => Box::new(Headers::new(routes)),
        Routing::ConsistentHash(hashed) => Box::new(ConsistentHash::new(hashed, routes)),
    }
}
