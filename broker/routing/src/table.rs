//! One exchange, compiled. It follows the changes to its bindings one by one, where it can.

use std::collections::HashMap;
use std::ops::Deref;

use postern_catalog::{BindingChange, BoundExchange, Catalog, Destination, Id};
use postern_protocol::Message;
use postern_protocol::routing::{Hashed, Routing};

use crate::consistent_hash::ConsistentHash;
use crate::direct::Direct;
use crate::fanout::Fanout;
use crate::headers::Headers;
use crate::router::{Destinations, Route, Router, distinct};
use crate::topic::Topic;

/// A router may keep traces of removed bindings, so it is compiled anew after this many more than it began with.
const SPARE_REMOVALS: usize = 1024;

pub struct Table {
    pub exchange: Id,
    revision: u64,
    policy_revision: u64,
    router: Box<dyn Router>,
    removals_left: usize,
    pub goes_by_key: bool,
    /// The names of those of the router's destinations that are exchanges.
    pub onward: HashMap<Id, String>,
    pub alternate: Option<String>,
}

impl Table {
    /// Lets go of the catalog before it compiles. `None` if there is no such exchange.
    pub fn current(
        catalog: impl Deref<Target = Catalog>,
        vhost: &str,
        name: &str,
        old: Option<Self>,
    ) -> Option<Self> {
        let bound = catalog.exchange(vhost, name)?;
        if let Some(table) = old.and_then(|old| old.advanced(&catalog, bound)) {
            return Some(table);
        }
        let routing = bound.exchange.options.routing().ok()?;
        let (routes, onward) = routes(&catalog, bound);
        let mut table = Self {
            exchange: bound.exchange.id,
            revision: bound.revision,
            policy_revision: catalog.policy_revision(),
            removals_left: routes.len() + SPARE_REMOVALS,
            goes_by_key: matches!(
                routing,
                Routing::Direct
                    | Routing::Fanout
                    | Routing::Topic
                    | Routing::ConsistentHash(Hashed::RoutingKey)
            ),
            router: empty_router(routing),
            onward,
            alternate: catalog.alternate_of(&bound.exchange),
        };
        drop(catalog);
        routes.iter().for_each(|route| table.router.add(route));
        Some(table)
    }

    /// `None` if it must be compiled anew.
    fn advanced(mut self, catalog: &Catalog, bound: &BoundExchange) -> Option<Self> {
        (self.exchange == bound.exchange.id).then_some(())?;
        if self.revision != bound.revision {
            for BindingChange {
                id,
                binding,
                is_added,
            } in catalog.binding_changes(self.exchange, self.revision)?
            {
                // An exchange is bound by its name, which may have stood for another id at the time.
                let Destination::Queue(to) = binding.destination else {
                    return None;
                };
                let route = Route { id, to, binding };
                if is_added {
                    self.router.add(&route);
                } else {
                    self.removals_left = self.removals_left.checked_sub(1)?;
                    self.router.remove(&route);
                }
            }
            self.revision = bound.revision;
        }
        if std::mem::replace(&mut self.policy_revision, catalog.policy_revision())
            != self.policy_revision
        {
            self.alternate = catalog.alternate_of(&bound.exchange);
        }
        Some(self)
    }

    pub fn step(&self, message: &Message) -> Destinations {
        let first = self.router.route(message.routing_key(), message);
        if !self.router.uses_keys() || message.other_keys().next().is_none() {
            return first;
        }
        let route = |key| self.router.route(key, message).to_vec();
        let others = message.other_keys().flat_map(route);
        distinct(others.chain(first.iter().copied()))
    }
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
        routes.extend(bindings.iter().map(|(&id, binding)| Route {
            id,
            to,
            binding: binding.clone(),
        }));
    }
    (routes, onward)
}

fn empty_router(routing: Routing) -> Box<dyn Router> {
    match routing {
        Routing::Direct => Box::<Direct>::default(),
        Routing::Fanout => Box::<Fanout>::default(),
        Routing::Topic => Box::<Topic>::default(),
        Routing::Headers => Box::<Headers>::default(),
        Routing::ConsistentHash(hashed) => Box::new(ConsistentHash::new(hashed)),
    }
}
