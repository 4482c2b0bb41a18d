//! The keys by which a queue knows a repeat. The database has every key in its window; memory has those in use now.

use std::collections::HashMap;
use std::time::Duration;

use postern_protocol::{KeyDigest, Message, Timestamp};

use super::batch::Batch;
use super::setup::Setup;

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);
/// In place of the commit that writes a key, for one that came from the database.
const LOOKED_UP: u64 = 0;

pub fn key_of(message: &Message, setup: &Setup) -> Option<KeyDigest> {
    let key = message.handling().key?;
    (key.is_universal || setup.arguments.deduplicates).then_some(key.digest)
}

#[derive(Default)]
pub struct Deduplication {
    /// The end of each key's window, and the commit that writes that.
    keys: HashMap<KeyDigest, (Timestamp, u64)>,
    /// No key of a requeue lasts longer than this.
    requeue_keys_until: Timestamp,
}

impl Deduplication {
    pub fn knows(&self, key: KeyDigest) -> bool {
        self.keys.contains_key(&key)
    }

    pub fn has_seen(&self, key: KeyDigest, now: Timestamp) -> bool {
        self.keys.get(&key).is_some_and(|(until, _)| *until > now)
    }

    pub fn learn(&mut self, stored: Vec<(KeyDigest, Timestamp)>) {
        for (key, until) in stored {
            self.keys.entry(key).or_insert((until, LOOKED_UP));
        }
    }

    pub fn forget_stored(&mut self, last_commit: u64) {
        self.keys.retain(|_, (_, commit)| *commit > last_commit);
        self.keys.shrink_to(2 * self.keys.len());
    }

    pub fn forget_written(&mut self, last_commit: u64) {
        let is_written = |commit| commit != LOOKED_UP && commit <= last_commit;
        self.keys.retain(|_, (_, commit)| !is_written(*commit));
    }

    pub fn remember(&mut self, key: KeyDigest, setup: &Setup, now: Timestamp, batch: &mut Batch) {
        let window = setup.arguments.deduplication_window;
        self.keep(key, now.plus(window.unwrap_or(DEFAULT_WINDOW)), batch);
    }

    pub fn remember_requeue(&mut self, key: KeyDigest, now: Timestamp, batch: &mut Batch) {
        self.expect_requeue_keys(now);
        self.keep(key, self.requeue_keys_until, batch);
    }

    pub fn expect_requeue_keys(&mut self, now: Timestamp) {
        self.requeue_keys_until = now.plus(DEFAULT_WINDOW);
    }

    pub fn may_have_requeue_keys(&self, now: Timestamp) -> bool {
        now < self.requeue_keys_until
    }

    pub fn keep(&mut self, key: KeyDigest, until: Timestamp, batch: &mut Batch) {
        self.keys.insert(key, (until, batch.version()));
        batch.changes.seen_keys.insert(key, until);
    }

    #[cfg(test)]
    pub fn capacity(&self) -> usize {
        self.keys.capacity()
    }
}
