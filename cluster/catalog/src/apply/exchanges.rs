//! The commands on exchanges and bindings.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_protocol::{ExchangeKind, ExchangeOptions, Origin};

use crate::{
    Binding, BoundExchange, Catalog, Destination, Exchange, Outcome, PlacedQueue, Record, Refusal,
};

/// Every vhost has these.
const PREDECLARED: [(&str, ExchangeKind); 5] = [
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.topic", ExchangeKind::Topic),
    ("amq.headers", ExchangeKind::Headers),
    ("amq.match", ExchangeKind::Headers),
];

pub fn is_predeclared(exchange: &str) -> bool {
    PREDECLARED.iter().any(|(name, _)| *name == exchange)
}

pub fn predeclare_exchanges(catalog: &mut Catalog, vhost: &str) {
    for (name, kind) in PREDECLARED {
        let options = ExchangeOptions::plain(kind, true, Origin::default());
        create_exchange(catalog, vhost.into(), name.into(), options);
    }
}

pub fn create_exchange(
    catalog: &mut Catalog,
    vhost: String,
    name: String,
    options: ExchangeOptions,
) -> Outcome {
    catalog.create(|id| {
        Record::Exchange(Exchange {
            id,
            vhost,
            name,
            options,
        })
    })
}

pub fn delete_exchange(
    catalog: &mut Catalog,
    vhost: &str,
    name: String,
    if_unused: bool,
) -> Result<Outcome, Refusal> {
    let Some(bound) = catalog.exchange(vhost, &name) else {
        return Ok(Outcome::Unchanged);
    };
    if if_unused && !bound.bindings.is_empty() {
        return Err(Refusal::ExchangeInUse(name));
    }
    remove_destination(catalog, vhost, Destination::Exchange(name));
    Ok(Outcome::Changed)
}

/// Removes an exchange, or what leads to a queue, and then the auto-delete exchanges that lead nowhere.
pub fn remove_destination(catalog: &mut Catalog, vhost: &str, destination: Destination) {
    let Some(vhost) = catalog.vhosts.get_mut(vhost) else {
        return;
    };
    let mut removed = Vec::new();
    let mut doomed = vec![destination];
    while let Some(destination) = doomed.pop() {
        if let Destination::Exchange(name) = &destination
            && let Some(bound) = vhost.exchanges.remove(name)
        {
            removed.extend(bound.bindings.into_values().flat_map(BTreeMap::into_keys));
            removed.push(bound.exchange.id);
        }
        for bound in vhost.exchanges.values_mut() {
            if let Some(bindings) = bound.bindings.remove(&destination) {
                bound.revision += 1;
                removed.extend(bindings.into_keys());
                doomed.extend(abandoned(bound));
            }
        }
    }
    catalog.note_removals(removed);
}

pub fn bind(catalog: &mut Catalog, binding: Binding) -> Result<Outcome, Refusal> {
    if catalog
        .exchange(&binding.vhost, &binding.exchange)
        .is_none()
    {
        return Err(Refusal::NoExchange(binding.exchange));
    }
    let is_in_vhost = |placed: &PlacedQueue| placed.queue.vhost == binding.vhost;
    match &binding.destination {
        Destination::Queue(id) if !catalog.queue(*id).is_some_and(is_in_vhost) => {
            Err(Refusal::NoQueue)
        }
        Destination::Exchange(name) if catalog.exchange(&binding.vhost, name).is_none() => {
            Err(Refusal::NoExchange(name.clone()))
        }
        _ => Ok(catalog.create(|_| Record::Binding(Arc::new(binding)))),
    }
}

pub fn unbind(catalog: &mut Catalog, binding: &Binding) -> Outcome {
    let Some(id) = catalog.binding_id(binding) else {
        return Outcome::Unchanged;
    };
    catalog.note_removals([id]);
    let Some(bound) = catalog.exchange_mut(&binding.vhost, &binding.exchange) else {
        return Outcome::Changed;
    };
    bound.revision += 1;
    if let Some(siblings) = bound.bindings.get_mut(&binding.destination) {
        siblings.remove(&id);
        if siblings.is_empty() {
            bound.bindings.remove(&binding.destination);
        }
    }
    if let Some(exchange) = abandoned(bound) {
        remove_destination(catalog, &binding.vhost, exchange);
    }
    Outcome::Changed
}

/// The exchange, if the binding that it has just lost was what kept it.
fn abandoned(bound: &BoundExchange) -> Option<Destination> {
    (bound.exchange.options.auto_delete && bound.bindings.is_empty())
        .then(|| Destination::Exchange(bound.exchange.name.clone()))
}
