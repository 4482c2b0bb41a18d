//! The exchange without a name, which routes to the queue that the key names, and to its groups.
//! It has no table, so no actor.

use postern_catalog::Catalog;
use postern_protocol::Message;

use crate::router::{Destinations, distinct};

pub fn route<'a>(
    catalog: &Catalog,
    vhost: &str,
    messages: impl Iterator<Item = &'a Message>,
) -> Vec<Destinations> {
    let mut last: Option<(&str, Destinations)> = None;
    let look_up = |key| {
        let groups = catalog.groups_of(vhost, key).into_iter();
        let named = catalog.queue_named(vhost, key).map(|placed| &*placed.queue);
        groups.chain(named).map(|queue| queue.id)
    };
    let route_one = |message: &'a Message| {
        let key = message.routing_key();
        if message.other_keys().next().is_some() {
            return distinct(message.other_keys().chain([key]).flat_map(look_up));
        }
        last.take_if(|(last_key, _)| *last_key != key);
        let (_, queues) = last.get_or_insert_with(|| (key, distinct(look_up(key))));
        queues.clone()
    };
    messages.map(route_one).collect()
}
