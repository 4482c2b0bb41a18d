//! Exchanges and bindings.

use std::sync::Arc;

use postern_protocol::{ExchangeKind, ExchangeOptions, Origin};

use super::{Binding, BoundExchange, Catalog, Destination, Exchange, Outcome, Record, Refusal};
use crate::Id;

/// Every vhost has these.
const PREDECLARED_EXCHANGES: [(&str, ExchangeKind); 5] = [
    ("amq.direct", ExchangeKind::Direct),
    ("amq.fanout", ExchangeKind::Fanout),
    ("amq.topic", ExchangeKind::Topic),
    ("amq.headers", ExchangeKind::Headers),
    ("amq.match", ExchangeKind::Headers),
];

pub fn is_predeclared(exchange: &str) -> bool {
    PREDECLARED_EXCHANGES
        .iter()
        .any(|(name, _)| *name == exchange)
}

impl Catalog {
    pub(super) fn predeclare_exchanges(&mut self, vhost: &str) {
        for (name, kind) in PREDECLARED_EXCHANGES {
            let options = ExchangeOptions::plain(kind, true, Origin::default());
            self.create(|id| {
                Record::Exchange(Exchange {
                    id,
                    vhost: vhost.into(),
                    name: name.into(),
                    options,
                })
            });
        }
    }

    pub(super) fn delete_exchange(
        &mut self,
        vhost: &str,
        name: String,
        if_unused: bool,
    ) -> Result<Outcome, Refusal> {
        match self.exchange(vhost, &name) {
            None => Ok(Outcome::Unchanged),
            Some(bound) if if_unused && !bound.bindings.is_empty() => {
                Err(Refusal::ExchangeInUse(name))
            }
            Some(_) => {
                self.remove_destination(vhost, Destination::Exchange(name));
                Ok(Outcome::Changed)
            }
        }
    }

    /// Removes an exchange, or what leads to a queue, and then the auto-delete exchanges that lead nowhere.
    pub(super) fn remove_destination(&mut self, vhost: &str, destination: Destination) {
        let Some(vhost) = self.vhosts.get_mut(vhost) else {
            return;
        };
        let mut doomed = vec![destination];
        while let Some(destination) = doomed.pop() {
            if let Destination::Exchange(name) = &destination
                && let Some(bound) = vhost.exchanges.remove(name)
            {
                let ids = bound
                    .bindings
                    .into_values()
                    .flat_map(|bindings| bindings.into_keys());
                self.changes
                    .extend(ids.chain([bound.exchange.id]).map(|id| (id, None)));
            }
            for bound in vhost.exchanges.values_mut() {
                if let Some(bindings) = bound.bindings.remove(&destination) {
                    bound.revision += 1;
                    self.changes
                        .extend(bindings.into_keys().map(|binding| (binding, None)));
                    doomed.extend(bound.abandoned());
                }
            }
        }
    }

    pub(super) fn bind(&mut self, binding: Binding) -> Result<Outcome, Refusal> {
        if self.exchange(&binding.vhost, &binding.exchange).is_none() {
            return Err(Refusal::NoExchange(binding.exchange));
        }
        match &binding.destination {
            Destination::Queue(id)
                if self
                    .queue(*id)
                    .is_none_or(|placed| placed.queue.vhost != binding.vhost) =>
            {
                Err(Refusal::NoQueue)
            }
            Destination::Exchange(name) if self.exchange(&binding.vhost, name).is_none() => {
                Err(Refusal::NoExchange(name.clone()))
            }
            _ => Ok(self.create(|_| Record::Binding(Arc::new(binding)))),
        }
    }

    pub(super) fn unbind(&mut self, binding: &Binding) -> Outcome {
        let Some(id) = self.binding_id(binding) else {
            return Outcome::Unchanged;
        };
        self.note_removal(id);
        let Some(bound) = self.exchange_mut(&binding.vhost, &binding.exchange) else {
            return Outcome::Changed;
        };
        bound.revision += 1;
        let siblings = bound
            .bindings
            .entry(binding.destination.clone())
            .or_default();
        siblings.remove(&id);
        if siblings.is_empty() {
            bound.bindings.remove(&binding.destination);
        }
        if let Some(exchange) = bound.abandoned() {
            self.remove_destination(&binding.vhost, exchange);
        }
        Outcome::Changed
    }

    /// Finds a binding whichever protocol made it.
    pub(super) fn binding_id(&self, wanted: &Binding) -> Option<Id> {
        let siblings = self
            .exchange(&wanted.vhost, &wanted.exchange)?
            .bindings
            .get(&wanted.destination)?;
        let is_same = |binding: &Binding| {
            binding.routing_key == wanted.routing_key && binding.arguments == wanted.arguments
        };
        siblings
            .iter()
            .find_map(|(id, binding)| is_same(binding).then_some(*id))
    }
}

impl BoundExchange {
    /// Itself, if the binding that it has just lost was what kept it.
    fn abandoned(&self) -> Option<Destination> {
        (self.exchange.options.auto_delete && self.bindings.is_empty())
            .then(|| Destination::Exchange(self.exchange.name.clone()))
    }
}
