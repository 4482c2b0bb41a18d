//! One client's watch of a topic, or of all that match a wildcard. It takes nothing, and is masked as a peek is.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_catalog::{Queue, QueueId};
use postern_memory::{Reservation, is_large};
use postern_protocol::filter::Matcher;
use postern_protocol::http::{Topic, TopicPattern};
use postern_protocol::{InvalidArgument, Message, StreamStart};
use postern_queue::{Seq, Terms, Verdict};
use prometheus::IntGauge;

use super::browsing::MessageTools;
use super::viewer::Viewer;
use crate::engine::{Metrics, Reader, Sighting};
use crate::session::auth::{Access, ContentRight};
use crate::session::{ActionOutcome, Auditor, Client, SessionError, Subscriber};

const STREAM_PREFETCH: u32 = 256;

pub enum Event {
    Message(Seen),
    /// Messages may have been left out here. A stream has no gaps.
    Gap,
}

pub struct Seen {
    pub topic: Topic,
    pub message: Message,
    pub offset: Option<Seq>,
    /// For a large message that this client alone holds.
    pub memory: Option<Reservation>,
}

/// What a client asks to see.
pub struct Interest {
    pub pattern: TopicPattern,
    pub filter: Option<Matcher>,
    /// Only a stream's name takes one.
    pub start: Option<StreamStart>,
    /// Replaces `start` for a client that comes back.
    pub resumption: Option<StreamStart>,
}

pub struct Watch {
    client: Client,
    auditor: Auditor,
    tools: Arc<MessageTools>,
    metrics: Arc<Metrics>,
    pattern: TopicPattern,
    filter: Option<Matcher>,
    source: Source,
    /// Where it begins, if it reads a stream.
    pub first_offset: Option<Seq>,
    /// The queues of which the audit trail says that it sees real values.
    recorded: BTreeSet<QueueId>,
    _counted: Counted,
}

enum Source {
    Arrivals(Reader),
    Stream(Box<Subscriber>),
}

struct Counted(IntGauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Watch {
    /// The topic need not exist yet.
    pub async fn open(
        mut client: Client,
        auditor: Auditor,
        tools: Arc<MessageTools>,
        Interest {
            pattern,
            filter,
            start,
            resumption,
        }: Interest,
    ) -> Result<Self, SessionError> {
        let named = pattern
            .topic()
            .map(|topic| client.queue(Access::Read, &topic));
        let stream = match named {
            None | Some(Err(SessionError::NoQueue(_))) => None,
            Some(queue) => Some(queue?).filter(|queue| queue.options.is_stream()),
        };
        let (source, first_offset) = match stream {
            None if start.is_some() => {
                let rule = format!("left out, since {:?} is no stream", &*pattern);
                return Err(InvalidArgument::new("offset", rule).into());
            }
            None => (Source::Arrivals(client.watch(&pattern).await?), None),
            Some(stream) => {
                let browser = tools.browser(stream);
                let offset = browser
                    .offset_of(resumption.or(start).unwrap_or(StreamStart::Next))
                    .await?;
                let terms = Terms {
                    prefetch: STREAM_PREFETCH,
                    start: Some(StreamStart::Offset(offset)),
                    ..Terms::default()
                };
                let subscriber = Subscriber::new(client.clone(), &pattern, terms)?;
                (Source::Stream(subscriber.into()), Some(offset))
            }
        };
        let metrics = tools.metrics.clone();
        metrics.watches.inc();
        Ok(Self {
            _counted: Counted(metrics.watches.clone()),
            client,
            auditor,
            tools,
            metrics,
            pattern,
            filter,
            source,
            first_offset,
            recorded: BTreeSet::new(),
        })
    }

    /// Drop the future only to end the watch.
    pub async fn next(&mut self) -> Result<Event, SessionError> {
        loop {
            let (queue, message, offset, memory) = match &mut self.source {
                Source::Arrivals(reader) => {
                    let Sighting::Arrival(id, message) = reader.next().await else {
                        self.metrics.watch_gaps.inc();
                        return Ok(Event::Gap);
                    };
                    let catalog = self.tools.cluster.catalog();
                    (
                        catalog.queue(id).map(|it| it.queue.clone()),
                        message,
                        None,
                        None,
                    )
                }
                Source::Stream(subscriber) => {
                    let read = subscriber.next_delivery(true).await?;
                    subscriber.settle(read.info.tag, Verdict::Ack);
                    let memory = read.large_send.map(|large| large.memory);
                    (
                        Some(read.info.queue),
                        read.message,
                        read.info.delivery.offset(),
                        memory,
                    )
                }
            };
            if let Some(queue) = queue
                && let Some(seen) = self.view(queue, message, offset, memory).await?
            {
                return Ok(Event::Message(seen));
            }
            // Many may be passed over in a row.
            tokio::task::yield_now().await;
        }
    }

    /// `None` if the client may not see it, or does not want to.
    async fn view(
        &mut self,
        queue: Arc<Queue>,
        message: Message,
        offset: Option<Seq>,
        mut memory: Option<Reservation>,
    ) -> Result<Option<Seen>, SessionError> {
        self.client.check_login()?;
        match self.client.check(Access::Read, &queue.name) {
            Err(_) if self.pattern.has_wildcard() => return Ok(None),
            checked => checked?,
        }
        let Ok(topic) = Topic::try_from(queue.name.clone()) else {
            return Ok(None);
        };
        let cluster = &self.tools.cluster;
        let masks = self.tools.masks.of_vhost(cluster, &queue.vhost);
        let is_covered = !masks.on_message(&queue.name, &message).is_empty();
        if is_large(&message) && memory.is_none() && (is_covered || offset.is_some()) {
            memory = Some(
                self.tools
                    .queues
                    .memory
                    .outgoing
                    .reserve(message.size())
                    .await,
            );
        }
        let sees_unmasked = is_covered
            && self
                .client
                .login()
                .content_right(&cluster.catalog(), &queue)
                == Some(ContentRight::ReadUnmasked);
        let id = queue.id;
        let mut viewer = Viewer::new(queue, masks, sees_unmasked);
        let shown = viewer.as_message(message, self.filter.as_ref());
        // A filter's verdict on real values says something of them too.
        if sees_unmasked && self.recorded.insert(id) {
            viewer
                .finish(&self.auditor, "the start of an HTTP watch")
                .await?;
            self.auditor.conclude(ActionOutcome::Done, "").await;
        }
        Ok(shown.map(|message| Seen {
            topic,
            message,
            offset,
            memory,
        }))
    }
}
