//! How large a node lets the catalog grow. It asks its own copy, so declarations that race may pass together.

use crate::{Catalog, Command, Refusal};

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
