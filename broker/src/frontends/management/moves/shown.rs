//! A move, and how it stands.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{EndCause, Id, Move, MoveResult, MoveTarget};
use postern_queue::MoveProgress;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use super::order::MovedFrom;
use crate::admin::{MessageTools, counted};
use crate::frontends::management::caller::Caller;
use crate::session::auth::Access;

const PROGRESS_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Move")]
pub struct Shown {
    pub vhost: String,
    pub name: String,
    /// `move`, `replay` or `delete`.
    kind: &'static str,
    pub queue: String,
    from: MovedFrom,
    is_filtered: bool,
    pub to_vhost: String,
    pub to_queue: Option<String>,
    pub to_exchange: Option<String>,
    pub routing_key: Option<String>,
    user: String,
    reason: String,
    started_at: String,
    /// How many messages it had to choose from at the start.
    pub total: u64,
    /// Null while the source's owner does not answer.
    pub moved: Option<u64>,
    /// How many of them went to a full queue, and pushed out older ones.
    displacing: u64,
    /// `running`, `stopped`, `done` or `cancelled`.
    state: &'static str,
    pub stopped_because: Option<String>,
    may_cancel: bool,
    summary: String,
}

impl Shown {
    pub async fn of(caller: &Caller, tools: &Arc<MessageTools>, id: Id, known: Move) -> Self {
        let source = tools.source_of(&known);
        let progress = async { source?.progress_of(id.0).await.ok() };
        let progress = timeout(PROGRESS_PATIENCE, progress).await.ok().flatten();
        // A source that has forgotten the move says that it has not begun.
        let is_remembered = |progress: &MoveProgress| {
            known.result.is_none() || *progress != MoveProgress::begun(id.0)
        };
        let counts = |MoveProgress {
                          moved, displacing, ..
                      }| MoveResult { moved, displacing };
        let progress = progress.filter(is_remembered).map(counts).or(known.result);
        let (state, stopped_because) = match known.end.map(|end| end.cause) {
            None => ("running", None),
            Some(EndCause::Done) => ("done", None),
            Some(EndCause::Cancelled) => ("cancelled", None),
            Some(EndCause::Stopped(reason)) => ("stopped", Some(reason)),
        };
        let (kind, to_queue, to_exchange, routing_key) = match known.order.target {
            MoveTarget::Queue(_) => ("move", Some(known.target_name), None, None),
            MoveTarget::Exchange {
                name, routing_key, ..
            } => ("move", None, Some(name), routing_key),
            MoveTarget::Origin => ("replay", None, None, None),
            MoveTarget::Nowhere => ("delete", None, None, None),
        };
        let shown = Self {
            may_cancel: caller.is_administrator()
                || caller.may(Access::Read, &known.vhost, &known.source_name),
            vhost: known.vhost,
            name: known.name,
            kind,
            queue: known.source_name,
            from: if known.order.selection.is_of_dead {
                MovedFrom::Dead
            } else {
                MovedFrom::Ready
            },
            is_filtered: known.order.selection.filter.is_some(),
            to_vhost: known.target_vhost,
            to_queue,
            to_exchange,
            routing_key,
            user: known.user,
            reason: known.reason,
            started_at: known.started_at.to_string(),
            total: known.order.total,
            moved: progress.map(|progress| progress.moved),
            displacing: progress.map_or(0, |progress| progress.displacing),
            state,
            stopped_because,
            summary: String::new(),
        };
        Self {
            summary: shown.summarize(),
            ..shown
        }
    }

    fn summarize(&self) -> String {
        let verb = match self.kind {
            "replay" => "Replayed",
            "delete" => "Deleted",
            _ => "Moved",
        };
        let moved = self
            .moved
            .map_or("some".to_owned(), |moved| moved.to_string());
        let done = match self.is_filtered {
            true => format!("{verb} {}", counted(moved, "matching message")),
            false => format!("{verb} {moved} of {}", counted(self.total, "message")),
        };
        let is_short = !self.is_filtered && self.moved.is_some_and(|moved| moved < self.total);
        let ending = match (self.state, &self.stopped_because) {
            (_, Some(cause)) => format!(", and stopped: {cause}."),
            ("running", _) => " so far.".to_owned(),
            ("cancelled", _) => ", and was cancelled.".to_owned(),
            _ if is_short => {
                ". The others were no longer in the queue, or were held by a consumer.".to_owned()
            }
            _ => ".".to_owned(),
        };
        let displaced = match self.displacing {
            0 => String::new(),
            count => format!(
                " A full queue dropped or dead-lettered its oldest to make room for {count} of them."
            ),
        };
        format!("{done}{ending}{displaced}")
    }
}
