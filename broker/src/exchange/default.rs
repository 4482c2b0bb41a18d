//! The exchange without a name, which routes to the queue that the key names. It has no table, so no actor.

use postern_cluster::catalog::Catalog;
use postern_protocol::Message;

use super::Destinations;

pub fn route<'a>(
    catalog: &Catalog,
    vhost: &str,
    messages: impl Iterator<Item = &'a Message>,
) -> Vec<Destinations> {
    let mut last: Option<(&str, Destinations)> = None;
    let route_one = |message: &'a Message| {
        let key = message.routing_key();
        last.take_if(|(last_key, _)| *last_key != key);
        let look_up =
            || (key, catalog.queue_named(vhost, key).map(|placed| placed.queue.id).into_iter().collect());
        last.get_or_insert_with(look_up).1.clone()
    };
    messages.map(route_one).collect()
}
