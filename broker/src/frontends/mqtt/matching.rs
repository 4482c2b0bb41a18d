//! What a session's subscriptions make of a message in one of its queues.

use postern_protocol::Message;
use postern_protocol::mqtt::message::Published;
use postern_protocol::mqtt::topic::{EXCHANGE, Filter};
use postern_protocol::mqtt::{Qos, SubscriptionOptions};

use super::consumers::Source;
use super::sessions::Stored;

#[derive(Default)]
pub struct Match {
    pub qos: Qos,
    pub is_retained: bool,
    pub subscription_ids: Vec<u32>,
}

/// `None` if the client has unsubscribed, has published it itself, or has a binding that matches more than its filter.
pub fn match_of(
    message: &Message,
    published: &Published,
    source: &Source,
    stored: &Stored,
) -> Option<Match> {
    let is_copy = source.is_none() && published.retained_for.is_some();
    let only = source.as_ref().or(published.retained_for.as_ref());
    let is_own = published.publisher.as_ref() == Some(&stored.key.client_id);
    let matches = |filter: Filter<'_>| match published.is_exact {
        true => filter.matches(&published.topic),
        false => filter.matches_key(message.routing_key()),
    };
    let wants = |(text, options): &(&String, &SubscriptionOptions)| {
        let filter = Filter::of(text);
        only.map_or(filter.group.is_none(), |only| only == *text)
            && matches(filter)
            && !(is_own && options.is_no_local)
    };
    let mut found = None::<Match>;
    for (_, options) in stored.record.subscriptions.iter().filter(wants) {
        let found = found.get_or_insert_default();
        found.qos = found.qos.max(options.qos.min(published.qos));
        found.is_retained |= is_copy || (published.was_retained && options.retains_as_published);
        found.subscription_ids.extend(options.id);
    }
    // Someone has sent it to this queue by name, or has bound the queue to another exchange.
    let unasked = || Match {
        qos: published.qos.min(Qos::AtLeastOnce),
        ..Match::default()
    };
    found.or_else(|| (message.exchange() != EXCHANGE).then(unasked))
}
