//! The commands on exchanges and bindings.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_protocol::{ExchangeKind, ExchangeOptions, Origin};

use crate::{
    Binding, BindingChange, Catalog, Destination, Exchange, Id, Outcome, PlacedQueue, Record,
    Refusal,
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
    let mut doomed = vec![destination];
    while let Some(destination) = doomed.pop() {
        if let Destination::Exchange(name) = &destination
            && let Some(bound) = catalog.exchange(vhost, name)
        {
            let id = bound.exchange.id;
            for onward in Vec::from_iter(bound.bindings.keys().cloned()) {
                remove_bindings(catalog, vhost, name, &onward, None);
            }
            catalog
                .vhosts
                .entry(vhost.to_owned())
                .and_modify(|it| _ = it.exchanges.remove(name));
            catalog.indexes.forget_exchange(id);
            catalog.note_removals([id]);
        }
        for source in catalog.sources_of(vhost, &destination) {
            doomed.extend(remove_bindings(catalog, vhost, &source, &destination, None));
        }
    }
}

/// Those of one exchange to one destination, or `only` one of them. Returns the exchange if they were what kept it.
fn remove_bindings(
    catalog: &mut Catalog,
    vhost: &str,
    exchange: &str,
    to: &Destination,
    only: Option<Id>,
) -> Option<Destination> {
    let bound = catalog.vhosts.get_mut(vhost)?.exchanges.get_mut(exchange)?;
    let siblings = bound.bindings.get_mut(to)?;
    let removed = match only {
        Some(id) => BTreeMap::from_iter(siblings.remove_entry(&id)),
        None => std::mem::take(siblings),
    };
    if siblings.is_empty() {
        bound.bindings.remove(to);
    }
    bound.revision += 1;
    for (&id, binding) in &removed {
        let change = BindingChange {
            id,
            binding: binding.clone(),
            is_added: false,
        };
        catalog.indexes.note_binding(bound, change);
    }
    let is_abandoned = bound.exchange.options.auto_delete && bound.bindings.is_empty();
    catalog.note_removals(removed.into_keys());
    is_abandoned.then(|| Destination::Exchange(exchange.to_owned()))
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
    let Binding {
        vhost,
        exchange,
        destination,
        ..
    } = binding;
    if let Some(abandoned) = remove_bindings(catalog, vhost, exchange, destination, Some(id)) {
        remove_destination(catalog, vhost, abandoned);
    }
    Outcome::Changed
}
