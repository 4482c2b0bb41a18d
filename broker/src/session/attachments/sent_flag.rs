//! Holds back an automatic acknowledgement for as long as its row may have to be read again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Tells a session that a large message has left the socket.
#[derive(Clone, Default)]
pub struct SentFlag(Arc<AtomicBool>);

impl SentFlag {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
