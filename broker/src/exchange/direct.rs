use std::collections::HashMap;
use std::sync::Arc;

use postern_cluster::catalog::Binding;
use postern_protocol::Message;

use super::{Destinations, Router, distinct};

/// Routes to the queues bound with exactly the message's key.
pub struct Direct(HashMap<String, Destinations>);

impl Direct {
    pub fn new(bindings: &[Arc<Binding>]) -> Self {
        let mut by_key = HashMap::<&str, Vec<_>>::new();
        for binding in bindings {
            by_key.entry(&binding.routing_key).or_default().push(binding.queue);
        }
        Self(by_key.into_iter().map(|(key, queues)| (key.to_owned(), distinct(queues))).collect())
    }
}

impl Router for Direct {
    fn route(&self, message: &Message) -> Destinations {
        self.0.get(message.routing_key()).cloned().unwrap_or_default()
    }
}
