//! Bounds the direct replies that wait for one session or one link, and the arrivals that a link carries to watchers.

use std::sync::Arc;

use postern_memory::{SMALL_BYTES, Unstored};
use postern_protocol::Message;
use postern_queue::weight;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const QUOTA_BYTES: usize = 16 << 20;

pub struct ReplyQuota(Arc<Semaphore>);

impl Default for ReplyQuota {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(QUOTA_BYTES)))
    }
}

impl ReplyQuota {
    /// A few small replies always pass, whatever others hold of the node's memory.
    pub fn take(&self, message: Message, unstored: &Unstored) -> Option<WaitingReply> {
        let bytes = weight(&message).min(QUOTA_BYTES) as u32;
        let permit = self.0.clone().try_acquire_many_owned(bytes).ok()?;
        if QUOTA_BYTES - self.0.available_permits() <= SMALL_BYTES {
            return Some((message, permit));
        }
        Some((unstored.keep(&message)?, permit))
    }
}

/// A reply, and its part of the quota.
pub type WaitingReply = (Message, OwnedSemaphorePermit);
