//! Deduplication. The database has every key in the window; memory has those that are in use now.

use std::collections::HashMap;
use std::time::Duration;

use postern_protocol::{DeduplicationKey, KeyDigest, Message, MessageId, Timestamp};

use super::Rules;

const DEFAULT_WINDOW: Duration = Duration::from_secs(300);

/// The end of each key's window, and the commit that writes that; 0 if it came from the database.
pub type Keys = HashMap<KeyDigest, (Timestamp, u64)>;

impl Rules {
    pub fn key_of(&self, message: &Message) -> Option<KeyDigest> {
        let key = message.handling().key?;
        (key.is_universal || self.setup.arguments.deduplicates).then_some(key.digest)
    }

    /// The database must be asked about any other key before it is used.
    pub fn knows_key(&self, key: KeyDigest) -> bool {
        self.keys.contains_key(&key)
    }

    pub fn learn_keys(&mut self, stored: Vec<(KeyDigest, Timestamp)>) {
        stored
            .into_iter()
            .for_each(|(key, until)| _ = self.keys.entry(key).or_insert((until, 0)));
    }

    /// Forgets what the database knows. No look-up that began before the last commit ended may be under way.
    pub fn forget_keys(&mut self) {
        self.keys
            .retain(|_, (_, commit)| *commit > self.committed_version);
        self.keys.shrink_to(2 * self.keys.len());
    }

    /// The same, but keeps what has been looked up, since an operation may still be waiting to use it.
    pub fn forget_written_keys(&mut self) {
        self.keys
            .retain(|_, (_, commit)| *commit == 0 || *commit > self.committed_version);
    }

    pub(super) fn has_seen(&self, key: KeyDigest) -> bool {
        self.keys
            .get(&key)
            .is_some_and(|(until, _)| *until > self.now)
    }

    pub(super) fn remember(&mut self, key: KeyDigest) {
        self.keep_key(
            key,
            self.now.plus(
                self.setup
                    .arguments
                    .deduplication_window
                    .unwrap_or(DEFAULT_WINDOW),
            ),
        );
    }

    /// Dead letters keep no order, so a second copy may overtake the first, which must then be flagged too.
    /// The key of its second copy must be [known](Self::knows_key).
    pub fn flag_if_overtaken(&mut self, letter: Message) -> Message {
        let key = DeduplicationKey::of_second_copy(letter.id()).digest;
        if letter.may_be_second_copy() {
            self.keep_key(key, self.now.plus(DEFAULT_WINDOW));
        } else if self.has_seen(key) {
            return letter.as_second_copy();
        }
        letter
    }

    pub(super) fn remember_requeue(&mut self, key: KeyDigest) {
        self.expect_requeue_keys();
        self.keep_key(key, self.requeue_keys_until);
    }

    pub(super) fn expect_requeue_keys(&mut self) {
        self.requeue_keys_until = self.now.plus(DEFAULT_WINDOW);
    }

    /// For an ack. A move or a redrive resets the count, so this failure's key may be there from an earlier round,
    /// and the requeue that follows the ack would then store nothing.
    pub(super) fn forget_requeue(&mut self, id: MessageId, failures: u32) {
        if self.setup.expects_consumers || self.now < self.requeue_keys_until {
            self.keep_key(
                DeduplicationKey::of_requeue(id, failures).digest,
                Timestamp::default(),
            );
        }
    }

    fn keep_key(&mut self, key: KeyDigest, until: Timestamp) {
        self.keys.insert(key, (until, self.version + 1));
        self.pending.seen_keys.insert(key, until);
    }
}
