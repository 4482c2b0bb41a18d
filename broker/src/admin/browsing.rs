//! Looks at a queue's messages. Its owner says where they are, and this node reads them.

use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::StreamStart;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::engine::{Exchanges, UniqueNumbers};
use crate::session::auth::Access;
use crate::session::{Client, QueueAccess, SessionError, unless_refused};
use postern_cluster::Cluster;
use postern_memory::{Reservation, Share};
use postern_queue::{Answer, Operation, Settlement, Survey, SurveyRequest, Verdict};
use postern_queue::{Listed, Location, PageSize, Seq};
use postern_store::Store;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shelf {
    #[default]
    Ready,
    InFlight,
    Delayed,
    Dead,
}

/// What browsing and moving messages need.
pub struct MessageTools {
    pub cluster: Cluster,
    pub queues: QueueAccess,
    pub exchanges: Arc<Exchanges>,
    pub store: Arc<Store>,
    pub numbers: Arc<UniqueNumbers>,
}

/// Whoever makes one has checked the permission.
#[derive(Clone)]
pub struct Browser {
    pub tools: Arc<MessageTools>,
    pub queue: Arc<Queue>,
}

impl Browser {
    pub fn open(
        tools: &Arc<MessageTools>,
        client: &mut Client,
        name: &str,
    ) -> Result<Self, SessionError> {
        Ok(Self {
            tools: tools.clone(),
            queue: client.queue(Access::Read, name)?,
        })
    }

    /// `after` is the last of the previous page.
    pub async fn page(
        &self,
        shelf: Shelf,
        after: Option<Location>,
        size: PageSize,
    ) -> Result<Vec<Listed>, SessionError> {
        let (store, queue) = (&self.tools.store, self.queue.id);
        Ok(match (shelf, after) {
            (Shelf::Dead, Some(Location::Dead(seq))) => {
                store.list_dead(queue, seq + 1, size).await?
            }
            (Shelf::Dead, _) => store.list_dead(queue, 0, size).await?,
            (Shelf::Delayed, Some(Location::Delayed((time, number)))) => {
                store.list_delayed(queue, (time, number + 1), size).await?
            }
            (Shelf::Delayed, _) => store.list_delayed(queue, Default::default(), size).await?,
            (Shelf::Ready | Shelf::InFlight, _) => {
                let after = if let Some(Location::Queued(seq)) = after {
                    Some(seq)
                } else {
                    None
                };
                let request = SurveyRequest {
                    in_flight: shelf == Shelf::InFlight,
                    after,
                    ends: None,
                    count: size.count,
                };
                store
                    .list_queued(queue, &self.survey(request).await?.spans, size)
                    .await?
            }
        })
    }

    /// The first ready messages and then delayed ones, and the memory that they hold.
    pub async fn peek(
        &self,
        limit: usize,
    ) -> Result<(Vec<Listed>, (Share, Reservation)), SessionError> {
        let (mut found, mut share) = (Vec::<Listed>::new(), self.tools.queues.memory.polls.share());
        let (allowed, mut bytes) = (share.limit(), 0);
        for shelf in [Shelf::Ready, Shelf::Delayed] {
            let size = PageSize {
                count: limit - found.len(),
                bytes: allowed.saturating_sub(bytes),
            };
            found.extend(self.page(shelf, None, size).await?);
            bytes = found.iter().map(|listed| listed.message.size()).sum();
            share.hold(bytes.min(allowed));
            if bytes >= allowed {
                break;
            }
        }
        // The last message may be of any size.
        let excess = self
            .tools
            .queues
            .memory
            .browsing
            .try_cover(bytes - share.held(), None);
        Ok((found, (share, excess.ok_or(SessionError::NoMemory)?)))
    }

    pub async fn find(&self, location: Location) -> Result<Option<Listed>, SessionError> {
        Ok(self.tools.store.find_at(self.queue.id, location).await?)
    }

    /// Where a reader of this stream would begin.
    pub async fn offset_of(&self, start: StreamStart) -> Result<Seq, SessionError> {
        let survey = self.survey(SurveyRequest::default()).await?;
        let end = survey.ends.first().copied().unwrap_or(0);
        let time = match start {
            StreamStart::Offset(offset) => {
                return Ok(offset.max(survey.spans.first().map_or(end, |span| span.start)));
            }
            StreamStart::Next => return Ok(end),
            StreamStart::Last => survey.last_appended_at,
            StreamStart::Time(time) => time,
        };
        Ok(self
            .tools
            .store
            .seek(self.queue.id, time)
            .await?
            .unwrap_or(end))
    }

    /// `what` completes "… not supported by stream queues".
    pub fn unless_stream(self, what: &'static str) -> Result<Self, SessionError> {
        if self.queue.options.is_stream() {
            Err(SessionError::NotForStreams(what))
        } else {
            Ok(self)
        }
    }

    /// Deletes one message, or with `keeps` makes a dead or delayed one ready. Returns whether it was there.
    pub async fn revise(&self, location: Location, keeps: bool) -> Result<bool, SessionError> {
        let Location::Queued(seq) = location else {
            return Ok(matches!(
                self.ask(Operation::Revise { location, keeps }).await?,
                Answer::Found(true)
            ));
        };
        let settlements = vec![Settlement {
            seq,
            verdict: Verdict::Discard,
            delivered_by: None,
        }];
        Ok(!keeps
            && self
                .ask(Operation::Settle {
                    settlements,
                    handoff: None,
                })
                .await
                .map(|_| true)?)
    }

    pub async fn survey(&self, request: SurveyRequest) -> Result<Survey, SessionError> {
        match self.ask(Operation::Survey(request)).await? {
            Answer::Survey(survey) => Ok(survey),
            _ => Err(SessionError::NoQueue(self.queue.name.clone())),
        }
    }

    pub(super) async fn ask(&self, operation: Operation) -> Result<Answer, SessionError> {
        unless_refused(
            &self.queue,
            self.tools.queues.ask(self.queue.id, operation).await,
        )
    }
}
