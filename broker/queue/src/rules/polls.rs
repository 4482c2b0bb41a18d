//! A poll leases what is ready. If nothing is, it waits as a consumer, until the first round that serves it.

use std::mem::take;

use postern_protocol::MessageId;

use super::{Fetched, Rules};
use crate::{
    Answer, AttachmentId, Delivery, Objection, POLLER, Parting, Poll, Subscription, Terms,
    payload_weight,
};
use crate::{RowSummary, Visibility};
use postern_memory::SMALL_BYTES;

/// Each costs memory.
const MAX_LEASES: usize = 250_000;

pub struct Polling {
    terms: Poll,
    leased: Vec<Visibility>,
    /// Kept while the rest is being read.
    gathered: Vec<Delivery>,
}

impl Rules {
    /// `None` asks for another call after the next read.
    pub fn poll(&mut self, attachment: AttachmentId, terms: Poll) -> Option<Answer> {
        let fresh = || Polling {
            terms,
            leased: Vec::new(),
            gathered: Vec::new(),
        };
        let mut gathered = take(&mut self.polls.entry(attachment).or_insert_with(fresh).gathered);
        if gathered.is_empty() && self.leases.count() >= MAX_LEASES {
            return Some(Answer::Objection(Objection::TooManyInvisible));
        }
        let mut bytes: usize = gathered
            .iter()
            .map(|delivery| payload_weight(&delivery.message))
            .sum();
        while gathered.len() < terms.limit as usize && bytes < terms.max_bytes as usize {
            match self.fetch((attachment, POLLER)) {
                Fetched::Message(mut delivery) => {
                    delivery
                        .message
                        .reduce_unless_within(terms.max_bytes as usize - bytes);
                    bytes += payload_weight(&delivery.message);
                    gathered.push(delivery);
                }
                Fetched::Nothing => break,
                Fetched::NotLoaded => {
                    self.polls.get_mut(&attachment)?.gathered = gathered;
                    return None;
                }
            }
        }
        if gathered.is_empty() && !terms.patience.is_zero() {
            // No memory is set aside for a poll while it waits.
            let (credit, is_resumed) = (terms.max_bytes.min(SMALL_BYTES as u32), terms.is_resumed);
            let terms = Terms {
                prefetch: terms.limit,
                ..Terms::default()
            };
            let answer = self.subscribe(
                attachment,
                Subscription {
                    consumer: POLLER,
                    credit,
                    terms,
                    is_resumed,
                },
            );
            if let Answer::Objection(_) = answer {
                return Some(answer);
            }
        }
        Some(Answer::Polled(gathered))
    }

    pub(super) fn lease_to_poll(
        &mut self,
        attachment: AttachmentId,
        id: MessageId,
        summary: RowSummary,
    ) {
        let polling = self.polls.get_mut(&attachment);
        let until = polling
            .as_ref()
            .map_or(self.now, |polling| self.now.plus(polling.terms.visibility));
        let lease = Visibility { id, summary, until };
        polling
            .into_iter()
            .for_each(|polling| polling.leased.push(lease));
        self.leases.insert(lease);
    }

    pub(super) fn dismiss_served_polls(&mut self) {
        take(&mut self.served_polls)
            .into_iter()
            .for_each(|served| self.consumers.remove(served, POLLER..=POLLER));
    }

    /// An interrupted poll has told its client nothing, and gives all back. Returns whether there was a poll.
    pub(super) fn end_poll(&mut self, attachment: AttachmentId, parting: Parting) -> bool {
        let Some(polling) = self.polls.remove(&attachment) else {
            return false;
        };
        for lease in polling
            .leased
            .into_iter()
            .filter(|_| parting == Parting::Interrupted)
        {
            if self.leases.get(lease.summary.seq) == Some(&lease)
                && let Some(summary) = self.end_lease(lease.summary.seq)
            {
                self.put_back(summary);
            }
        }
        true
    }
}
