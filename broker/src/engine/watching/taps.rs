//! The owner's side of watching: passes what arrives in its queues to the feeds that want it.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use parking_lot::RwLock;
use postern_catalog::{Queue, QueueId};
use postern_memory::Memory;
use postern_protocol::Message;
use postern_protocol::http::TopicPattern;
use postern_queue::{AttachmentId, Reply, weight};
use tokio::sync::Semaphore;

use crate::engine::links::{ReplyQuota, Watched};
use crate::engine::queue::ReplyTo;

/// With one message of the largest size on top, a reply still fits a frame between nodes.
const MAX_REPLY_BYTES: usize = 1 << 20;
/// The name under which all wildcards are kept.
const ANY_TOPIC: &str = "*";

type ByTopic = BTreeMap<String, BTreeMap<AttachmentId, Tap>>;

pub struct Taps {
    memory: Arc<Memory>,
    by_vhost: RwLock<BTreeMap<String, ByTopic>>,
}

struct Tap {
    pattern: TopicPattern,
    feed: ReplyTo,
    /// That of the link to the feed, unless the feed is on this node.
    quota: Option<Arc<ReplyQuota>>,
    /// Lets one `Missed` wait in the link at a time.
    notice: Arc<Semaphore>,
}

/// Dropping it closes the tap.
pub struct OpenTap {
    taps: Arc<Taps>,
    vhost: String,
    topic: String,
    id: AttachmentId,
}

impl Taps {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self {
            memory,
            by_vhost: RwLock::default(),
        }
    }

    /// The feed hears `Attached`, and then of all that arrives later.
    pub fn open(
        self: &Arc<Self>,
        Watched { vhost, pattern }: Watched,
        feed: ReplyTo,
        quota: Option<Arc<ReplyQuota>>,
    ) -> OpenTap {
        let id = feed.attachment;
        let topic = pattern.topic().as_deref().unwrap_or(ANY_TOPIC).to_owned();
        let mut by_vhost = self.by_vhost.write();
        feed.send(Reply::Attached);
        let tap = Tap {
            pattern,
            feed,
            quota,
            notice: Arc::new(Semaphore::new(1)),
        };
        let by_topic = by_vhost.entry(vhost.clone()).or_default();
        by_topic.entry(topic.clone()).or_default().insert(id, tap);
        OpenTap {
            taps: self.clone(),
            vhost,
            topic,
            id,
        }
    }

    pub fn show<'a>(&self, queue: &Queue, messages: impl Iterator<Item = &'a Message> + Clone) {
        if messages.clone().next().is_some() {
            self.on(queue, |tap| {
                tap.show(queue.id, messages.clone(), &self.memory)
            });
        }
    }

    /// For a queue that may have stored messages without knowing it.
    pub fn note_gap(&self, queue: &Queue) {
        self.on(queue, Tap::note_gap);
    }

    fn on(&self, queue: &Queue, act: impl Fn(&Tap)) {
        let by_vhost = self.by_vhost.read();
        let Some(by_topic) = by_vhost.get(&queue.vhost) else {
            return;
        };
        let wants = |tap: &&Tap| !queue.options.exclusive && tap.pattern.matches(&queue.name);
        let named = by_topic
            .get(&queue.name)
            .filter(|_| queue.name != ANY_TOPIC);
        let candidates = named.into_iter().chain(by_topic.get(ANY_TOPIC));
        candidates
            .flat_map(BTreeMap::values)
            .filter(wants)
            .for_each(act);
    }
}

impl Tap {
    fn show<'a>(&self, queue: QueueId, all: impl Iterator<Item = &'a Message>, memory: &Memory) {
        let Some(quota) = &self.quota else {
            let messages = all.cloned().collect();
            return self.feed.send(Reply::Arrived(queue, messages, None));
        };
        let send = |waiting: Vec<_>| {
            if !waiting.is_empty() {
                let (messages, permits): (_, Vec<_>) = waiting.into_iter().unzip();
                self.feed
                    .send(Reply::Arrived(queue, messages, Some(Box::new(permits))));
            }
        };
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        for message in all {
            let taken = quota.take(message.clone(), &memory.unstored);
            let is_missed = taken.is_none();
            waiting.extend(taken);
            bytes += weight(message);
            if is_missed || bytes >= MAX_REPLY_BYTES {
                send(take(&mut waiting));
                bytes = 0;
            }
            if is_missed {
                self.note_gap();
            }
        }
        send(waiting);
    }

    fn note_gap(&self) {
        if let Ok(permit) = self.notice.clone().try_acquire_owned() {
            self.feed.send(Reply::Missed(Some(Box::new(permit))));
        }
    }
}

impl Drop for OpenTap {
    fn drop(&mut self) {
        let mut by_vhost = self.taps.by_vhost.write();
        if let Some(by_topic) = by_vhost.get_mut(&self.vhost)
            && let Some(taps) = by_topic.get_mut(&self.topic)
        {
            taps.remove(&self.id);
            if taps.is_empty() {
                by_topic.remove(&self.topic);
            }
            if by_topic.is_empty() {
                by_vhost.remove(&self.vhost);
            }
        }
    }
}
