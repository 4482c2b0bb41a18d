//! What every type of exchange has in common: bindings in, and destinations out.

use std::cell::OnceCell;
use std::sync::Arc;

use postern_catalog::{Binding, Id};
use postern_protocol::Message;

/// The queues that get a copy, each once. From a router, the exchanges too.
pub type Destinations = Arc<[Id]>;

/// A binding with its id, and the id of the queue or exchange that it leads to.
#[derive(Clone)]
pub struct Route {
    pub id: Id,
    pub to: Id,
    pub binding: Arc<Binding>,
}

pub trait Router {
    fn add(&mut self, route: &Route);

    /// Only for one that has been added.
    fn remove(&mut self, route: &Route);

    fn route(&self, key: &str, message: &Message) -> Destinations;

    fn uses_keys(&self) -> bool {
        true
    }
}

/// The destinations of some bindings, of which several may lead to the same.
#[derive(Default)]
pub struct Bound {
    /// In order.
    all: Vec<Id>,
    distinct: OnceCell<Destinations>,
}

impl Bound {
    pub fn add(&mut self, to: Id) {
        self.all
            .insert(self.all.partition_point(|id| *id <= to), to);
        self.distinct.take();
    }

    pub fn remove(&mut self, to: Id) {
        if let Ok(index) = self.all.binary_search(&to) {
            self.all.remove(index);
            self.distinct.take();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn destinations(&self) -> &Destinations {
        self.distinct
            .get_or_init(|| distinct(self.all.iter().copied()))
    }
}

pub fn distinct(queues: impl IntoIterator<Item = Id>) -> Destinations {
    let mut queues: Vec<_> = queues.into_iter().collect();
    queues.sort_unstable();
    queues.dedup();
    queues.into()
}
