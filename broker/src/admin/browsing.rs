//! Looks at a queue's messages. Its owner says where they are, and this node reads them.

use std::sync::Arc;

use postern_catalog::{Move, MoveOrder, MoveTarget, Queue};
use postern_cluster::Cluster;
use postern_memory::{Reservation, Share};
use postern_protocol::StreamStart;
use postern_queue::{
    Answer, Departure, Listed, Location, MoveProgress, Operation, PageSize, Seq, Settlement,
    Survey, SurveyRequest, Verdict,
};
use postern_store::QueueStore;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Masks;
use crate::engine::{Exchanges, UniqueNumbers};
use crate::session::auth::Access;
use crate::session::{Client, QueueAccess, SessionError, unless_refused};

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Shelf")]
pub enum MessageState {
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
    pub store: QueueStore,
    pub numbers: Arc<UniqueNumbers>,
}

impl MessageTools {
    /// The caller has checked the permission.
    pub fn browser(self: &Arc<Self>, queue: Arc<Queue>) -> Browser {
        let tools = self.clone();
        Browser { tools, queue }
    }

    /// `None` if the move's source has been deleted.
    pub fn source_of(self: &Arc<Self>, known: &Move) -> Option<Browser> {
        let queue = self.cluster.catalog().queue(known.source)?.queue.clone();
        Some(self.browser(queue))
    }

    /// Counts what is shown to an operator against the node's memory.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, SessionError> {
        let reserved = self.queues.memory.browsing.try_cover(bytes, None);
        reserved.ok_or(SessionError::NoMemory)
    }
}

/// An operator's handle on one queue.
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
        Ok(tools.browser(client.queue(Access::Read, name)?))
    }

    /// `after` is the last of the previous page.
    pub async fn page(
        &self,
        state: MessageState,
        after: Option<Location>,
        size: PageSize,
    ) -> Result<Vec<Listed>, SessionError> {
        let store = &self.tools.store.browser;
        let queue = self.queue.id;
        Ok(match (state, after) {
            (MessageState::Dead, Some(Location::Dead(seq))) => {
                store.list_dead(queue, seq + 1, size).await?
            }
            (MessageState::Dead, _) => store.list_dead(queue, 0, size).await?,
            (MessageState::Delayed, Some(Location::Delayed((time, number)))) => {
                store.list_delayed(queue, (time, number + 1), size).await?
            }
            (MessageState::Delayed, _) => {
                store.list_delayed(queue, Default::default(), size).await?
            }
            (MessageState::Ready | MessageState::InFlight, _) => {
                let after = match after {
                    Some(Location::Queued(seq)) => Some(seq),
                    _ => None,
                };
                let request = SurveyRequest {
                    in_flight: state == MessageState::InFlight,
                    after,
                    ends: None,
                    count: size.count,
                };
                let spans = self.survey(request).await?.spans;
                store.list_queued(queue, &spans, size).await?
            }
        })
    }

    /// The first ready messages and then delayed ones, and the memory that they hold.
    pub async fn peek(
        &self,
        limit: usize,
    ) -> Result<(Vec<Listed>, (Share, Reservation)), SessionError> {
        let mut found = Vec::<Listed>::new();
        let mut share = self.tools.queues.memory.polls.share();
        let allowed = share.limit();
        let mut bytes = 0;
        for state in [MessageState::Ready, MessageState::Delayed] {
            let size = PageSize {
                count: limit - found.len(),
                bytes: allowed.saturating_sub(bytes),
            };
            found.extend(self.page(state, None, size).await?);
            bytes = total_size(&found);
            share.hold(bytes.min(allowed));
            if bytes >= allowed {
                break;
            }
        }
        // The last message may be of any size.
        let excess = self.tools.reserve(bytes - share.held())?;
        Ok((found, (share, excess)))
    }

    pub async fn find(&self, location: Location) -> Result<Option<Listed>, SessionError> {
        Ok(self
            .tools
            .store
            .browser
            .find_at(self.queue.id, location)
            .await?)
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
        let messages = &self.tools.store.messages;
        let found = messages.seek(self.queue.id, time).await?;
        Ok(found.unwrap_or(end))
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
            let answer = self.ask(Operation::Revise { location, keeps }).await?;
            return Ok(matches!(answer, Answer::Found(true)));
        };
        if keeps {
            return Ok(false);
        }
        let settle = Operation::settle(vec![Settlement::wherever(seq, Verdict::Discard)], None);
        self.ask(settle).await.map(|_| true)
    }

    pub async fn survey(&self, request: SurveyRequest) -> Result<Survey, SessionError> {
        match self.ask(Operation::Survey(request)).await? {
            Answer::Survey(survey) => Ok(survey),
            _ => Err(SessionError::NoQueue(self.queue.name.clone())),
        }
    }

    /// Of what is ready now. A queue as the target gets it alone, without its groups.
    pub async fn order_move(
        &self,
        client: &Client,
        target: MoveTarget,
    ) -> Result<MoveOrder, SessionError> {
        self.clone().unless_stream("moving messages")?;
        let (_, takes_masked) = client
            .login()
            .content_rights(&self.tools.cluster.catalog(), &self.queue);
        if !takes_masked && let Some(rule) = self.masks().on_queue().first() {
            return Err(SessionError::Masked(rule.name.clone()));
        }
        let survey = self.survey(SurveyRequest::default()).await?;
        Ok(MoveOrder {
            target,
            ends: survey.ends,
            total: survey.ready,
            takes_masked,
        })
    }

    pub async fn progress_of(&self, move_id: u64) -> Result<MoveProgress, SessionError> {
        self.move_out(move_id, Vec::new()).await
    }

    pub(super) async fn move_out(
        &self,
        move_id: u64,
        departures: Vec<Departure>,
    ) -> Result<MoveProgress, SessionError> {
        let operation = Operation::MoveOut {
            move_id,
            departures,
        };
        match self.ask(operation).await? {
            Answer::Moved(progress) => Ok(progress),
            _ => Ok(MoveProgress::default()),
        }
    }

    pub(super) fn masks(&self) -> Masks {
        Masks::of(&self.tools.cluster.catalog(), &self.queue)
    }

    async fn ask(&self, operation: Operation) -> Result<Answer, SessionError> {
        let answer = self.tools.queues.ask(self.queue.id, operation).await;
        unless_refused(&self.queue, answer)
    }
}

pub(super) fn total_size(page: &[Listed]) -> usize {
    page.iter().map(|listed| listed.message.size()).sum()
}
