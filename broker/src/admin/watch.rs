//! One client's watch of a topic, or of all that match a wildcard. It takes nothing, and is masked as a peek is.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_catalog::QueueId;
use postern_memory::{Reservation, is_large};
use postern_protocol::Message;
use postern_protocol::filter::Matcher;
use postern_protocol::http::{Topic, TopicPattern};
use postern_queue::Seq;

use super::browsing::MessageTools;
use super::viewer::Viewer;
use super::watch_source::{Beginning, Found, Source};
use crate::session::auth::ContentRight;
use crate::session::{ActionOutcome, Auditor, Client, SessionError};

pub enum Event {
    Message(Seen),
    /// Messages may have been left out here.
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
    pub beginning: Beginning,
}

pub struct Watch {
    client: Client,
    auditor: Auditor,
    tools: Arc<MessageTools>,
    filter: Option<Matcher>,
    source: Source,
    /// The queues of which the audit trail says that it sees real values.
    recorded: BTreeSet<QueueId>,
}

impl Watch {
    /// The topic need not exist yet.
    pub async fn open(
        client: Client,
        auditor: Auditor,
        tools: Arc<MessageTools>,
        Interest {
            pattern,
            filter,
            beginning,
        }: Interest,
    ) -> Result<Self, SessionError> {
        let source = Source::open(client.clone(), tools.clone(), pattern, beginning).await?;
        tools.metrics.watches.inc();
        Ok(Self {
            client,
            auditor,
            tools,
            filter,
            source,
            recorded: BTreeSet::new(),
        })
    }

    /// Of the next message, if it reads a stream.
    pub fn next_offset(&self) -> Option<Seq> {
        self.source.next_offset()
    }

    /// Drop the future only to end the watch.
    pub async fn next(&mut self) -> Result<Event, SessionError> {
        while let Some(found) = self.source.next().await? {
            if let Some(seen) = self.view(found).await? {
                return Ok(Event::Message(seen));
            }
            // Many may be passed over in a row.
            tokio::task::yield_now().await;
        }
        self.tools.metrics.watch_gaps.inc();
        Ok(Event::Gap)
    }

    /// `None` if the client does not want to see it.
    async fn view(
        &mut self,
        Found {
            queue,
            message,
            offset,
            mut memory,
        }: Found,
    ) -> Result<Option<Seen>, SessionError> {
        self.client.check_login()?;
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

impl Drop for Watch {
    fn drop(&mut self) {
        self.tools.metrics.watches.dec();
    }
}
