//! The time of day, which is stored with messages and shown to users.

use std::sync::Arc;

use postern_protocol::Timestamp;

#[derive(Clone)]
pub struct Clock(Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>);

impl Clock {
    pub fn system() -> Self {
        Self(None)
    }

    pub fn reading(source: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(source)))
    }

    pub fn now(&self) -> Timestamp {
        self.0
            .as_ref()
            .map_or_else(Timestamp::now, |source| source())
    }
}
