//! What a queue and a stream have in common, lent to either for the length of one event.

use postern_protocol::Timestamp;
use postern_protocol::death::{Death, Reason};

use super::batch::Batch;
use super::consumers::Consumers;
use super::deduplication::Deduplication;
use super::delays::Delays;
use super::setup::Setup;
use super::untracked::Untracked;
use crate::{AttachmentId, Contents, DeadLetter, Delayed, Subscription};

pub struct Context<'a> {
    pub setup: &'a Setup,
    pub now: Timestamp,
    pub batch: &'a mut Batch,
    pub consumers: &'a mut Consumers,
    pub untracked: &'a mut Untracked,
    pub delays: &'a mut Delays,
    pub keys: &'a mut Deduplication,
}

impl Context<'_> {
    pub fn is_batch_full(&self) -> bool {
        self.batch.is_full(self.setup.batch_limit)
    }

    pub fn may_remove_more(&self) -> bool {
        self.batch.may_remove_more(self.setup.batch_limit)
    }

    /// Adds a consumer, or changes its prefetch. Returns false if it or another would not be exclusive.
    pub fn subscribe(&mut self, attachment: AttachmentId, subscription: Subscription) -> bool {
        let key = (attachment, subscription.consumer);
        let is_back = subscription.is_resumed && !self.consumers.contains(key);
        let is_taken = self.consumers.subscribe(attachment, subscription);
        if is_taken && is_back {
            self.untracked.replay(key, self.consumers, self.batch);
        }
        is_taken
    }

    pub fn postpone(
        &mut self,
        contents: Contents,
        until: Timestamp,
        failures: u32,
        expires_at: Option<Timestamp>,
    ) {
        // Waking early lets it expire on time.
        let time = expires_at.map_or(until, |expiry| expiry.min(until));
        let key = self.delays.take_key(time, self.batch);
        self.batch.add_delayed(Delayed {
            key,
            failures,
            expires_at,
            contents,
        });
    }

    /// Returns false if the queue has no target.
    pub fn dead_letter(&mut self, contents: Contents, reason: Reason, failures: u32) -> bool {
        let model = self.setup.death.as_ref();
        let Some(model) = model.filter(|model| model.target.takes(reason)) else {
            return false;
        };
        let death = Death {
            reason,
            failures,
            time: self.now,
            ..model.clone()
        };
        self.batch.add_dead_letter(DeadLetter { contents, death });
        true
    }
}
