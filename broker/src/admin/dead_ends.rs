//! Finds the queues whose dead letters have nowhere to go.

use postern_catalog::{BoundExchange, Catalog, DeadLetterTarget, Queue};
use postern_protocol::Dialect;
use postern_protocol::routing::Routing;

/// A list of queues asks this of each, so the keys of an exchange with more destinations are not compared.
const MOST_DESTINATIONS_SEARCHED: usize = 64;

/// Why none of them can reach a queue. `None` also if the queue has no target.
pub fn dead_end_of(catalog: &Catalog, queue: &Queue) -> Option<String> {
    let lacks_queue = |name: &str| catalog.queue_named(&queue.vhost, name).is_none();
    match catalog.dead_letter_target(queue)? {
        // A topic's is made when it is first needed.
        DeadLetterTarget::Queue(_) if queue.options.origin.dialect == Dialect::Http => None,
        DeadLetterTarget::Queue(name) => {
            lacks_queue(&name).then(|| format!("its dead-letter queue {name:?} does not exist"))
        }
        DeadLetterTarget::Exchange { name, routing_key } if name.is_empty() => routing_key
            .filter(|key| lacks_queue(key))
            .map(|key| format!("its dead-letter queue {key:?} does not exist")),
        DeadLetterTarget::Exchange { name, routing_key } => {
            let lack = match catalog.exchange(&queue.vhost, &name) {
                None => "does not exist".to_owned(),
                Some(bound) if catalog.alternate_of(&bound.exchange).is_some() => return None,
                Some(bound) if bound.bindings.is_empty() => "has no bindings".to_owned(),
                Some(bound) => format!(
                    "has no binding for the key {:?}",
                    routing_key.filter(|key| lacks_key(bound, key))?
                ),
            };
            Some(format!("its dead-letter exchange {name:?} {lack}"))
        }
    }
}

fn lacks_key(bound: &BoundExchange, key: &str) -> bool {
    let mut bindings = bound
        .bindings
        .values()
        .flat_map(|siblings| siblings.values());
    bound.exchange.options.routing() == Ok(Routing::Direct)
        && bound.bindings.len() <= MOST_DESTINATIONS_SEARCHED
        && bindings.all(|binding| binding.routing_key != key)
}
