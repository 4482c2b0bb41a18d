//! Where a watch gets its messages: from a feed, or from a stream, which can be read again.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Queue;
use postern_memory::Reservation;
use postern_protocol::http::TopicPattern;
use postern_protocol::{InvalidArgument, Message, StreamStart};
use postern_queue::{Seq, Terms, Verdict};
use tokio::time::timeout;

use super::browsing::MessageTools;
use crate::engine::{Reader, Sighting};
use crate::session::auth::Access;
use crate::session::{Client, SessionError, Subscriber};

const STREAM_PREFETCH: u32 = 256;
const PERMISSION_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A message that has not been masked yet.
pub struct Found {
    pub queue: Arc<Queue>,
    pub message: Message,
    pub offset: Option<Seq>,
    pub memory: Option<Reservation>,
}

/// Both count only for a stream.
#[derive(Clone, Copy)]
pub struct Beginning {
    pub asked: Option<StreamStart>,
    /// The offset at which a client that comes back goes on.
    pub resumed: Option<Seq>,
}

pub struct Source {
    client: Client,
    tools: Arc<MessageTools>,
    pattern: TopicPattern,
    kind: Kind,
}

enum Kind {
    Feed(Reader),
    Stream(Box<StreamReader>),
}

struct StreamReader {
    subscriber: Subscriber,
    next_offset: Seq,
    has_gap: bool,
    /// It follows the gap.
    held: Option<Found>,
}

impl StreamReader {
    fn at(
        offset: Seq,
        has_gap: bool,
        client: &Client,
        name: &str,
    ) -> Result<Box<Self>, SessionError> {
        let terms = Terms {
            prefetch: STREAM_PREFETCH,
            start: Some(StreamStart::Offset(offset)),
            ..Terms::default()
        };
        Ok(Box::new(Self {
            subscriber: Subscriber::new(client.clone(), name, terms)?,
            next_offset: offset,
            has_gap,
            held: None,
        }))
    }

    async fn next(&mut self) -> Result<Option<Found>, SessionError> {
        if self.held.is_none() && !self.has_gap {
            let read = self.subscriber.next_delivery(true).await?;
            self.subscriber.settle(read.info.tag, Verdict::Ack);
            let offset = read.info.delivery.seq;
            // Retention has overtaken the reader.
            self.has_gap = std::mem::replace(&mut self.next_offset, offset + 1) != offset;
            self.held = Some(Found {
                queue: read.info.queue,
                message: read.message,
                offset: Some(offset),
                memory: read.large_send.map(|large| large.memory),
            });
        }
        let has_gap = std::mem::take(&mut self.has_gap);
        Ok(self.held.take_if(|_| !has_gap))
    }
}

impl Source {
    pub async fn open(
        mut client: Client,
        tools: Arc<MessageTools>,
        pattern: TopicPattern,
        Beginning { asked, resumed }: Beginning,
    ) -> Result<Self, SessionError> {
        let named = pattern
            .topic()
            .map(|topic| client.queue(Access::Read, &topic));
        let stream = match named {
            None | Some(Err(SessionError::NoQueue(_))) => None,
            Some(queue) => Some(queue?).filter(|queue| queue.options.is_stream()),
        };
        let kind = match (stream.map(|stream| tools.browser(stream)), resumed) {
            (None, _) if asked.is_some() => {
                let rule = format!("omitted, since {:?} is not a stream", &*pattern);
                return Err(InvalidArgument::new("offset", rule).into());
            }
            (None, _) => Kind::Feed(client.watch(&pattern).await?),
            (Some(stream), None) => {
                let offset = stream.offset_of(asked.unwrap_or(StreamStart::Next)).await?;
                Kind::Stream(StreamReader::at(offset, false, &client, &pattern)?)
            }
            (Some(stream), Some(resumed)) => {
                // An offset past the end is of an earlier stream with this name.
                let is_known = resumed <= stream.offset_of(StreamStart::Next).await?;
                let offset = stream
                    .offset_of(StreamStart::Offset(if is_known { resumed } else { 0 }))
                    .await?;
                Kind::Stream(StreamReader::at(
                    offset,
                    offset != resumed,
                    &client,
                    &pattern,
                )?)
            }
        };
        Ok(Self {
            client,
            tools,
            pattern,
            kind,
        })
    }

    /// Of the next message, if it reads a stream.
    pub fn next_offset(&self) -> Option<Seq> {
        match &self.kind {
            Kind::Feed(_) => None,
            Kind::Stream(reader) => Some(reader.next_offset),
        }
    }

    /// Only what the client may read. `None` is a gap.
    pub async fn next(&mut self) -> Result<Option<Found>, SessionError> {
        loop {
            let reader = match &mut self.kind {
                Kind::Feed(reader) => reader,
                Kind::Stream(reader) => return reader.next().await,
            };
            let sighting = timeout(PERMISSION_CHECK_INTERVAL, reader.next()).await;
            let is_named = !self.pattern.has_wildcard();
            if is_named {
                self.client.check(Access::Read, &self.pattern)?;
            }
            let (id, message) = match sighting {
                Err(_) => continue,
                Ok(Sighting::Gap) => return Ok(None),
                Ok(Sighting::Arrival(id, message)) => (id, message),
            };
            let queue = self
                .tools
                .cluster
                .catalog()
                .queue(id)
                .map(|it| it.queue.clone());
            match queue.filter(|queue| self.client.check(Access::Read, &queue.name).is_ok()) {
                // It was declared after the watch began, so all of it is new.
                Some(queue) if is_named && queue.options.is_stream() => {
                    self.kind =
                        Kind::Stream(StreamReader::at(0, false, &self.client, &self.pattern)?)
                }
                Some(queue) => {
                    return Ok(Some(Found {
                        queue,
                        message,
                        offset: None,
                        memory: None,
                    }));
                }
                None => tokio::task::yield_now().await,
            }
        }
    }
}
