//! Memory for messages that have no row to be read from again. Each carries its reservation wherever it goes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use postern_protocol::{Message, MessageId};
use tokio::time::Instant;

use crate::{Pool, Reservation, is_large};

/// How long after a refusal the memory counts as short.
const SHORTAGE: Duration = Duration::from_secs(2);

pub struct Unstored {
    pool: Pool,
    /// One copy of a large broadcast serves all its readers, however many came over a link.
    large: Mutex<HashMap<MessageId, Weak<Kept>>>,
    refused_at: Mutex<Option<Instant>>,
}

struct Kept {
    message: Message,
    _reservation: Reservation,
}

struct Handle(Arc<Kept>);

impl AsRef<[u8]> for Handle {
    fn as_ref(&self) -> &[u8] {
        self.0.message.as_bytes()
    }
}

impl Unstored {
    pub fn new(total: usize) -> Self {
        Self {
            pool: Pool::new(total),
            large: Mutex::default(),
            refused_at: Mutex::default(),
        }
    }

    pub fn held(&self) -> usize {
        self.pool.held()
    }

    pub fn is_short(&self) -> bool {
        let refused_at = *self.refused_at.lock();
        refused_at.is_some_and(|time| time.elapsed() < SHORTAGE)
    }

    /// The same message, counted until its last clone is dropped. `None` if there is no memory for it.
    pub fn keep(&self, message: &Message) -> Option<Message> {
        let kept = if is_large(message) {
            self.find_or_reserve(message)
        } else {
            self.reserve(message)
        };
        Message::try_from(Bytes::from_owner(Handle(kept?))).ok()
    }

    fn find_or_reserve(&self, message: &Message) -> Option<Arc<Kept>> {
        let mut large = self.large.lock();
        if let Some(kept) = large.get(&message.id()).and_then(Weak::upgrade)
            && is_same(kept.message.as_bytes(), message.as_bytes())
        {
            return Some(kept);
        }
        let kept = self.reserve(message)?;
        large.retain(|_, kept| kept.strong_count() > 0);
        large.insert(message.id(), Arc::downgrade(&kept));
        Some(kept)
    }

    fn reserve(&self, message: &Message) -> Option<Arc<Kept>> {
        let Some(reservation) = self.pool.try_reserve(message.size() + size_of::<Kept>()) else {
            *self.refused_at.lock() = Some(Instant::now());
            return None;
        };
        Some(Arc::new(Kept {
            message: message.clone(),
            _reservation: reservation,
        }))
    }
}

fn is_same(first: &[u8], second: &[u8]) -> bool {
    std::ptr::eq(first, second) || first == second
}

#[cfg(test)]
mod tests {
    use postern_protocol::{Draft, Timestamp};

    use super::*;

    #[test]
    fn copies_of_a_large_message_count_once_until_the_last_is_dropped() {
        let body = vec![0; 600_000];
        let message = |id| {
            let draft = Draft {
                body: &body,
                ..Draft::default()
            };
            Message::new(MessageId::from_random(id), Timestamp(0), draft)
        };
        let unstored = Unstored::new(1 << 20);
        let [first, second] = [1, 1].map(|id| unstored.keep(&message(id)));
        assert!(second == Some(message(1)) && !unstored.is_short());
        drop(first);
        assert!(unstored.keep(&message(2)).is_none() && unstored.is_short());
        drop(second);
        assert_eq!(unstored.held(), 0);
    }
}
