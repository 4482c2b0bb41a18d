//! A poll takes what is ready and hides it for a time. If nothing is ready, it waits as a consumer, until the first
//! round that serves it.

use std::collections::HashMap;
use std::mem::take;

use postern_memory::SMALL_BYTES;

use crate::rules::consumers::Consumers;
use crate::{AttachmentId, Delivery, POLLER, Poll, Subscription, Terms, Visibility};

struct Polling {
    terms: Poll,
    hidden: Vec<Visibility>,
    /// Kept while the rest is being read.
    gathered: Vec<Delivery>,
}

#[derive(Default)]
pub struct Polls {
    all: HashMap<AttachmentId, Polling>,
    /// The waiting polls that have had their deliveries in this round.
    served: Vec<AttachmentId>,
}

impl Polls {
    /// What a poll has gathered so far. This begins it, if it is new.
    pub fn gathered(&mut self, attachment: AttachmentId, terms: Poll) -> &mut Vec<Delivery> {
        let fresh = || Polling {
            terms,
            hidden: Vec::new(),
            gathered: Vec::new(),
        };
        &mut self.all.entry(attachment).or_insert_with(fresh).gathered
    }

    /// Notes that a poll has been given a message, and adds the poll's visibility to `hidden.until`.
    pub fn give(&mut self, attachment: AttachmentId, hidden: &mut Visibility) {
        if let Some(polling) = self.all.get_mut(&attachment) {
            hidden.until = hidden.until.plus(polling.terms.visibility);
            polling.hidden.push(*hidden);
        }
    }

    pub fn note_served(&mut self, attachment: AttachmentId) {
        self.served.push(attachment);
    }

    pub fn dismiss_served(&mut self, consumers: &mut Consumers) {
        for served in take(&mut self.served) {
            consumers.remove(served, POLLER..=POLLER);
        }
    }

    /// Returns what the poll has hidden, if there was one.
    pub fn end(&mut self, attachment: AttachmentId) -> Option<Vec<Visibility>> {
        Some(self.all.remove(&attachment)?.hidden)
    }
}

/// How a poll waits. No memory is set aside for it meanwhile.
pub fn as_consumer(poll: Poll) -> Subscription {
    Subscription {
        consumer: POLLER,
        credit: poll.max_bytes.min(SMALL_BYTES as u32),
        terms: Terms {
            prefetch: poll.limit,
            ..Terms::default()
        },
        is_resumed: poll.is_resumed,
    }
}
