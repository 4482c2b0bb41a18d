//! How large the catalog may grow: by a node's settings, and by the limits of each vhost and user.

use postern_protocol::Dialect;
use postern_protocol::http::Topic;

use crate::{Catalog, Command, Limit, Limited, Limits, QueueDeclaration, Refusal};

/// A node asks its own copy of the catalog, so declarations that race may pass together.
#[derive(Clone, Copy)]
pub struct Quota {
    pub queues: usize,
    pub bindings: usize,
}

impl Quota {
    pub fn admit(self, catalog: &Catalog, command: &Command) -> Result<(), Refusal> {
        match command {
            _ if catalog.already_declared(command) != Ok(None) => Ok(()),
            Command::DeclareQueue(_) if catalog.queues.len() >= self.queues => {
                Err(Refusal::TooManyQueues(self.queues))
            }
            Command::DeclareQueue(wanted) => catalog.check_queue_limit(wanted),
            Command::Bind(_) if catalog.indexes.binding_count() >= self.bindings => {
                Err(Refusal::TooManyBindings(self.bindings))
            }
            _ => Ok(()),
        }
    }

    /// For a batch, which has made `after` of `before`.
    pub fn admit_growth(self, before: &Catalog, after: &Catalog) -> Result<(), Refusal> {
        if after.queues.len() > self.queues.max(before.queues.len()) {
            Err(Refusal::TooManyQueues(self.queues))
        } else if after.indexes.binding_count() > self.bindings.max(before.indexes.binding_count())
        {
            Err(Refusal::TooManyBindings(self.bindings))
        } else {
            Ok(())
        }
    }
}

impl Catalog {
    /// `None` if there is no such vhost or user.
    pub fn limits_of(&self, limited: &Limited) -> Option<&Limits> {
        match limited {
            Limited::Vhost(name) => Some(&self.vhosts.get(name)?.settings.limits),
            Limited::User(name) => Some(&self.users.get(name)?.limits),
        }
    }

    pub fn limit(&self, limited: &Limited, limit: Limit) -> Option<u64> {
        u64::try_from(*self.limits_of(limited)?.get(&limit)?).ok()
    }

    pub(crate) fn check_queue_limit(&self, wanted: &QueueDeclaration) -> Result<(), Refusal> {
        let count = self.vhost(&wanted.vhost)?.queues.len() as u64;
        let vhost = Limited::Vhost(wanted.vhost.clone());
        match self.limit(&vhost, Limit::Queues) {
            Some(most) if count >= most => Err(Refusal::LimitReached(vhost, Limit::Queues, most)),
            _ => Ok(()),
        }
    }
}

impl QueueDeclaration {
    /// The broker makes such a queue when it has a dead letter for it, which no limit may cost.
    pub(crate) fn is_for_topics_dead_letters(&self) -> bool {
        self.options.origin.dialect == Dialect::Http
            && Topic::source_of_dead_letters(&self.name).is_some()
    }
}
