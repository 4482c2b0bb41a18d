//! Large messages on their way out. Each is read only once there is memory for it and a socket to take it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::QueueId;
use postern_protocol::{Message, MessageId};
use tokio::time::Instant;

use crate::server::node::Node;
use postern_memory::{Reservation, SMALL_BYTES};
use postern_queue::Delivery;
use postern_queue::Seq;
use postern_store::StoreError;

/// How long a load is kept that no session asks for.
const UNASKED_LIMIT: Duration = Duration::from_millis(500);

/// Where a message can be had, as often as it is needed.
#[derive(Clone)]
pub enum Source {
    Row {
        queue: QueueId,
        seq: Seq,
        id: MessageId,
        size: usize,
    },
    AtHand(Message),
}

impl Source {
    pub fn of(queue: QueueId, Delivery { seq, message, .. }: &Delivery) -> Self {
        match message.whole() {
            Some(message) => Self::AtHand(message.clone()),
            None => Self::Row {
                queue,
                seq: *seq,
                id: message.id(),
                size: message.size(),
            },
        }
    }

    /// With the memory to encode it in. `None` if its row is gone.
    pub async fn load(self, node: Arc<Node>) -> Option<(Message, Reservation)> {
        let size = match &self {
            Self::Row { size, .. } => *size,
            Self::AtHand(message) => message.size(),
        };
        // Base64 takes a third more.
        let bytes = if size > SMALL_BYTES {
            size + size / 3 + 4096
        } else {
            size
        };
        let (mut messages, memory) = load_all(&node, &[self], bytes).await;
        Some((messages.pop()??, memory))
    }

    fn key(&self) -> Key {
        match self {
            Self::Row { queue, seq, id, .. } => (*id, Some((*queue, *seq))),
            Self::AtHand(message) => (message.id(), None),
        }
    }

    async fn read(&self, node: &Arc<Node>) -> Result<Option<Message>, StoreError> {
        let (queue, seq, id) = match self {
            Self::Row { queue, seq, id, .. } => (*queue, *seq, *id),
            Self::AtHand(message) => return Ok(Some(message.clone())),
        };
        // A read that was dropped halfway would cost the node a connection to the database.
        let store = node.store.clone();
        let reading = tokio::spawn(async move { store.message(queue, seq).await });
        let found = reading
            .await
            .map_err(|_| StoreError::Failed("the read was cut short".into()))??;
        Ok(found.filter(|message| message.id() == id))
    }
}

/// Reserves `bytes` in one go, so that nobody waits for memory while holding some.
pub async fn load_all(
    node: &Arc<Node>,
    sources: &[Source],
    bytes: usize,
) -> (Vec<Option<Message>>, Reservation) {
    let attempt = async || {
        let memory = node.memory.outgoing.reserve(bytes).await;
        let mut messages = Vec::new();
        for source in sources {
            messages.push(source.read(node).await?);
        }
        Ok((messages, memory))
    };
    node.queues.retries.until_read(attempt).await
}

/// Tells a session that a large message has left the socket.
#[derive(Clone, Default)]
pub struct Departed(Arc<AtomicBool>);

impl Departed {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Goes with a large message until it has left the socket.
pub struct Passage {
    pub source: Source,
    pub memory: Reservation,
    pub departed: Departed,
}

type Key = (MessageId, Option<(QueueId, Seq)>);

struct Load {
    key: Key,
    asked_at: Instant,
    work: LocalBoxFuture<'static, Option<(Message, Reservation)>>,
}

/// Loads one message at a time for all the sessions of a connection, which can write only one.
pub struct Loader {
    node: Arc<Node>,
    load: Option<Load>,
}

impl Loader {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, load: None }
    }

    /// Ask only while the connection could take the message, and for as long as it is wanted. `None` if it is gone.
    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        source: Source,
    ) -> Poll<Option<(Message, Passage)>> {
        let (key, asked_at) = (source.key(), Instant::now());
        let begin = || Load {
            key,
            asked_at,
            work: source.clone().load(self.node.clone()).boxed_local(),
        };
        let load = self.load.get_or_insert_with(begin);
        if load.key != key {
            return Poll::Pending;
        }
        load.asked_at = asked_at;
        let loaded = ready!(load.work.poll_unpin(context));
        self.load = None;
        // Others may have been turned away meanwhile.
        context.waker().wake_by_ref();
        Poll::Ready(loaded.map(|(message, memory)| {
            (
                message,
                Passage {
                    source,
                    memory,
                    departed: Departed::default(),
                },
            )
        }))
    }

    /// Drops a load whose delivery is no longer wanted, or that cannot be written while others wait for its memory.
    /// Returns when to call again.
    pub fn drop_if_idle(&mut self, could_write: bool) -> Option<Instant> {
        let (due, now) = (self.load.as_ref()?.asked_at + UNASKED_LIMIT, Instant::now());
        if now < due {
            Some(due)
        } else if could_write || self.node.memory.outgoing.has_waiters() {
            self.load = None;
            Some(now)
        } else {
            Some(now + UNASKED_LIMIT)
        }
    }
}
