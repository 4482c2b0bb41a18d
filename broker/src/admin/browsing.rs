//! Looks at a queue's messages. Its owner says where they are, and this node reads them.

use std::ops::Range;
use std::sync::Arc;

use postern_catalog::{Move, Queue};
use postern_cluster::Cluster;
use postern_memory::{Reservation, Share};
use postern_protocol::{Message, StreamStart};
use postern_queue::{
    Answer, Levels, Listed, Location, Operation, PageSize, Seq, Settlement, StuckKey, Survey,
    SurveyRequest, Verdict,
};
use postern_store::{OutboxStore, QueueStore};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Masks, Viewer};
use crate::engine::{Exchanges, KnownMasks, Metrics, UniqueNumbers};
use crate::session::auth::Access;
use crate::session::{Client, QueueAccess, SessionError, unless_refused};

#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Shelf")]
pub enum MessageState {
    #[default]
    Ready,
    InFlight,
    Delayed,
    Dead,
}

impl MessageState {
    pub const ALL: [Self; 4] = [Self::Ready, Self::InFlight, Self::Delayed, Self::Dead];

    pub fn count_in(self, levels: &Levels) -> u64 {
        [levels.ready, levels.unacked, levels.delayed, levels.dead][self as usize]
    }
}

/// What is read at once of a queue that is gone through.
pub(super) const BATCH: PageSize = PageSize {
    count: 2000,
    bytes: 1 << 20,
};
/// How many messages one read passes over at most.
const MAX_PASSED: usize = 20_000;

/// What browsing, watching and moving messages need.
pub struct MessageTools {
    pub cluster: Cluster,
    pub queues: QueueAccess,
    pub exchanges: Arc<Exchanges>,
    pub store: QueueStore,
    pub outbox: Arc<dyn OutboxStore>,
    pub numbers: Arc<UniqueNumbers>,
    pub masks: KnownMasks,
    pub metrics: Arc<Metrics>,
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
                let spans = self.spans(state, after, size.count).await?;
                store.list_queued(queue, &spans, size).await?
            }
        })
    }

    /// Where the last of the `count` messages that follow `after` is. `None` if there are not so many.
    pub async fn pass(
        &self,
        state: MessageState,
        mut after: Option<Location>,
        mut count: usize,
    ) -> Result<Option<Location>, SessionError> {
        while count > 0 {
            let step = count.min(MAX_PASSED);
            let (passed, last) = if matches!(state, MessageState::Ready | MessageState::InFlight) {
                let spans = self.spans(state, after, step).await?;
                let last = self
                    .tools
                    .store
                    .browser
                    .pass_queued(self.queue.id, &spans, step)
                    .await?;
                (step, last.map(Location::Queued))
            } else {
                let page = self
                    .page(
                        state,
                        after,
                        PageSize {
                            count: step.min(BATCH.count),
                            ..BATCH
                        },
                    )
                    .await?;
                (page.len(), page.last().map(|last| last.location))
            };
            if last.is_none() {
                return Ok(None);
            }
            (after, count) = (last, count - passed);
        }
        Ok(after)
    }

    async fn spans(
        &self,
        state: MessageState,
        after: Option<Location>,
        count: usize,
    ) -> Result<Vec<Range<Seq>>, SessionError> {
        let after = match after {
            Some(Location::Queued(seq)) => Some(seq),
            _ => None,
        };
        let request = SurveyRequest {
            in_flight: state == MessageState::InFlight,
            after,
            ends: None,
            count,
        };
        Ok(self.survey(request).await?.spans)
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

    /// The oldest messages that hold up their keys, and how many there are in all.
    pub async fn stuck_keys(
        &self,
        count: usize,
    ) -> Result<(Vec<(StuckKey, Listed)>, u64), SessionError> {
        let Answer::StuckKeys { oldest, total } = self.ask(Operation::StuckKeys(count)).await?
        else {
            return Ok(Default::default());
        };
        let spans = Vec::from_iter(oldest.iter().map(|stuck| stuck.seq..stuck.seq + 1));
        let size = PageSize {
            count,
            bytes: 4 * BATCH.bytes,
        };
        let rows = self
            .tools
            .store
            .browser
            .list_queued(self.queue.id, &spans, size)
            .await?;
        let with_key = |listed: Listed| {
            let stuck = oldest
                .iter()
                .find(|stuck| listed.location == Location::Queued(stuck.seq))?;
            Some((*stuck, listed))
        };
        Ok((rows.into_iter().filter_map(with_key).collect(), total))
    }

    /// Whether the queue is so full that this message would push out another.
    pub async fn would_drop_for(&self, message: &Message) -> Result<bool, SessionError> {
        let arguments = self.tools.cluster.catalog().arguments_of(&self.queue);
        if arguments
            .max_length
            .or(arguments.max_length_bytes)
            .is_none()
        {
            return Ok(false);
        }
        let answer = self.ask(Operation::Capacity).await?;
        Ok(
            matches!(answer, Answer::Capacity(left) if left.drops && !left.fits(message.body().len() as u64)),
        )
    }

    pub fn masks(&self) -> Arc<Masks> {
        Masks::of(&self.tools.cluster.catalog(), &self.queue.vhost).into()
    }

    /// The caller has checked the right to see unmasked.
    pub fn viewer(&self, sees_unmasked: bool) -> Viewer {
        Viewer::new(self.queue.clone(), self.masks(), sees_unmasked)
    }

    pub(super) async fn ask(&self, operation: Operation) -> Result<Answer, SessionError> {
        let answer = self.tools.queues.ask(self.queue.id, operation).await;
        unless_refused(&self.queue, answer)
    }
}

pub(super) fn total_size(page: &[Listed]) -> usize {
    page.iter().map(|listed| listed.message.size()).sum()
}
