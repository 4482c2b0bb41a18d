//! A large body on its way to an endpoint. Its memory is free once it has been sent, and is taken from a call that stalls.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use postern_memory::{Pool, Reservation, SMALL_BYTES, STALL_CHECK_INTERVAL};
use postern_protocol::Message;
use reqwest::Body;
use tokio::time::{Instant, sleep};

/// Longer than for a client, since the call must then begin again.
const LONGEST_STALL: Duration = Duration::from_secs(2);

struct Unsent {
    message: Message,
    sent: usize,
    last_progress: Instant,
    _memory: Reservation,
}

/// Dropping it frees the message, even while the HTTP client still has its body.
pub struct Upload(Arc<Mutex<Option<Unsent>>>);

impl Upload {
    pub fn new(message: Message, memory: Reservation) -> Self {
        let unsent = Unsent {
            message,
            sent: 0,
            last_progress: Instant::now(),
            _memory: memory,
        };
        Self(Arc::new(Mutex::new(Some(unsent))))
    }

    pub fn body(&self) -> Body {
        let upload = Arc::downgrade(&self.0);
        let chunks = std::iter::from_fn(move || {
            let upload = upload.upgrade()?;
            let mut held = upload.lock();
            let unsent = held.as_mut()?;
            let rest = &unsent.message.body()[unsent.sent..];
            let chunk = Bytes::copy_from_slice(&rest[..rest.len().min(SMALL_BYTES)]);
            unsent.sent += chunk.len();
            unsent.last_progress = Instant::now();
            held.take_if(|unsent| unsent.sent == unsent.message.body().len());
            Some(Ok::<_, Infallible>(chunk))
        });
        Body::wrap_stream(stream::iter(chunks))
    }

    /// Returns once the endpoint has stopped reading while others wait for the memory.
    pub async fn holds_others_up(&self, outgoing: &Pool) {
        let is_stalled = |unsent: &Unsent| unsent.last_progress.elapsed() >= LONGEST_STALL;
        while !(outgoing.has_waiters() && self.0.lock().as_ref().is_some_and(is_stalled)) {
            sleep(STALL_CHECK_INTERVAL).await;
        }
    }
}
