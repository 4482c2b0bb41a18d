//! Large messages on their way out. Each is read only once there is memory for it and a socket to take it.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_catalog::QueueId;
use postern_memory::{Pool, Reservation, SMALL_BYTES};
use postern_protocol::{Message, MessageId};
use postern_queue::{Delivery, Seq};
use postern_store::{MessageStore, StoreError};
use tokio::task::spawn_local;
use tokio::time::Instant;

use crate::engine::Retries;
use crate::session::attachments::SentFlag;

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

    fn key(&self) -> Key {
        match self {
            Self::Row { queue, seq, id, .. } => (*id, Some((*queue, *seq))),
            Self::AtHand(message) => (message.id(), None),
        }
    }
}

/// Reads messages that stayed in their rows, once there is memory for them.
pub struct MessageReader {
    pub store: Arc<dyn MessageStore>,
    pub retries: Arc<Retries>,
    pub outgoing: Pool,
}

impl MessageReader {
    /// With the memory to encode it in. `None` if its row is gone.
    pub async fn load(self: Arc<Self>, source: Source) -> Option<(Message, Reservation)> {
        let size = match &source {
            Source::Row { size, .. } => *size,
            Source::AtHand(message) => message.size(),
        };
        // Base64 takes a third more.
        let bytes = if size > SMALL_BYTES {
            size + size / 3 + 4096
        } else {
            size
        };
        let (mut messages, memory) = self.load_all(&[source], bytes).await;
        Some((messages.pop()??, memory))
    }

    async fn read(&self, source: &Source) -> Result<Option<Message>, StoreError> {
        let (queue, seq, id) = match source {
            Source::Row { queue, seq, id, .. } => (*queue, *seq, *id),
            Source::AtHand(message) => return Ok(Some(message.clone())),
        };
        // A read that was dropped halfway would cost the node a connection to the database.
        let store = self.store.clone();
        let reading = spawn_local(async move { store.message(queue, seq).await });
        let found = reading
            .await
            .map_err(|_| StoreError::Failed("the read was cut short".into()))??;
        Ok(found.filter(|message| message.id() == id))
    }

    /// Reserves `bytes` in one go, so that nobody waits for memory while holding some.
    pub async fn load_all(
        &self,
        sources: &[Source],
        bytes: usize,
    ) -> (Vec<Option<Message>>, Reservation) {
        let attempt = async || {
            let memory = self.outgoing.reserve(bytes).await;
            let mut messages = Vec::new();
            for source in sources {
                messages.push(self.read(source).await?);
            }
            Ok((messages, memory))
        };
        self.retries.until_read(attempt).await
    }
}

/// Goes with a large message until it has left the socket.
pub struct LargeSend {
    pub source: Source,
    pub memory: Reservation,
    pub sent: SentFlag,
}

type Key = (MessageId, Option<(QueueId, Seq)>);

struct Load {
    key: Key,
    asked_at: Instant,
    work: LocalBoxFuture<'static, Option<(Message, Reservation)>>,
}

/// Loads one message at a time for all the sessions of a connection, which can write only one.
pub struct Loader {
    reader: Arc<MessageReader>,
    load: Option<Load>,
}

impl Loader {
    pub fn new(reader: Arc<MessageReader>) -> Self {
        Self { reader, load: None }
    }

    /// Ask only while the connection could take the message, and for as long as it is wanted. `None` if it is gone.
    pub fn poll(
        &mut self,
        context: &mut Context<'_>,
        source: Source,
    ) -> Poll<Option<(Message, LargeSend)>> {
        let key = source.key();
        let asked_at = Instant::now();
        let begin = || Load {
            key,
            asked_at,
            work: self.reader.clone().load(source.clone()).boxed_local(),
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
            let large_send = LargeSend {
                source,
                memory,
                sent: SentFlag::default(),
            };
            (message, large_send)
        }))
    }

    /// Drops a load whose delivery is no longer wanted, or that cannot be written while others wait for its memory.
    /// Returns when to call again.
    pub fn drop_if_idle(&mut self, could_write: bool) -> Option<Instant> {
        let due = self.load.as_ref()?.asked_at + UNASKED_LIMIT;
        let now = Instant::now();
        if now < due {
            Some(due)
        } else if could_write || self.reader.outgoing.has_waiters() {
            self.load = None;
            Some(now)
        } else {
            Some(now + UNASKED_LIMIT)
        }
    }
}
