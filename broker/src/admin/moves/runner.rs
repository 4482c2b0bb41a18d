//! The leader carries out the moves in the catalog. Its successor goes on where it ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use postern_catalog::{Command, EndCause, Id, Move, MoveEnd, MoveResult};
use postern_cluster::Cluster;
use postern_queue::MoveProgress;
use postern_seams::Clock;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::mover::{Mover, Step};
use crate::admin::MessageTools;
use crate::session::{ActionOutcome, AuditTrail, SessionError};

const PAUSE: Duration = Duration::from_millis(500);
/// For whoever watches a move, and wants to know how it ended.
const KEPT_AFTER_THE_END: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct MoveRunner {
    pub cluster: Cluster,
    pub tools: Arc<MessageTools>,
    pub audit: Arc<AuditTrail>,
    pub clock: Clock,
}

impl MoveRunner {
    pub async fn run(self) {
        let mut changes = self.cluster.changes();
        let mut tasks = BTreeMap::<Id, JoinHandle<()>>::new();
        let mut conclusions = BTreeMap::<Id, JoinHandle<()>>::new();
        loop {
            let mut moves = if self.cluster.is_leader() {
                self.cluster.catalog().moves().clone()
            } else {
                Default::default()
            };
            conclusions.retain(|id, _| moves.contains_key(id));
            for (id, ended) in moves.extract_if(.., |_, known| known.end.is_some()) {
                conclusions
                    .entry(id)
                    .or_insert_with(|| actix_rt::spawn(self.clone().conclude(id, ended.clone())));
                let is_old = |end: &MoveEnd| self.clock.now().since(end.at) > KEPT_AFTER_THE_END;
                if !ended.is_listed() && ended.end.as_ref().is_some_and(is_old) {
                    _ = self.cluster.propose(Command::Remove(id)).await;
                }
            }
            tasks
                .extract_if(.., |id, task| !moves.contains_key(id) || task.is_finished())
                .for_each(|(_, task)| task.abort());
            for (id, running) in moves {
                tasks
                    .entry(id)
                    .or_insert_with(|| actix_rt::spawn(self.clone().carry_out(id, running)));
            }
            _ = timeout(PAUSE, changes.changed()).await;
        }
    }

    /// Writes down how many an ended move has moved, in its audit record and then in the catalog.
    async fn conclude(self, id: Id, ended: Move) {
        let (Some(end), None) = (&ended.end, ended.result) else {
            return;
        };
        let (outcome, error) = match &end.cause {
            EndCause::Done => (ActionOutcome::Done, ""),
            EndCause::Stopped(reason) => (ActionOutcome::Stopped, reason.as_str()),
            EndCause::Cancelled => {
                // Its last batch may still be on its way.
                sleep(PAUSE).await;
                (ActionOutcome::Cancelled, "")
            }
        };
        let progress = async { self.tools.source_of(&ended)?.progress_of(id.0).await.ok() };
        let progress = progress.await;
        let outcome = outcome.stored(progress.map(|progress| progress.moved), error);
        let record = ended.audit_id.as_slice();
        while self
            .audit
            .store
            .conclude(record, &outcome)
            .await
            .is_err_and(|error| error.may_pass())
        {
            sleep(PAUSE).await;
        }
        if let Some(MoveProgress {
            moved, displacing, ..
        }) = progress
        {
            self.cluster.propose_in_background(Command::NoteMoveResult(
                id,
                MoveResult { moved, displacing },
            ));
        }
    }

    async fn carry_out(self, id: Id, running: Move) {
        let source = self.tools.source_of(&running);
        let source = source.ok_or(SessionError::NoQueue(String::new()));
        let mut mover = source.and_then(|source| Mover::new(source, id.0, running.order));
        let cause = loop {
            let step = match &mut mover {
                Ok(mover) => mover.step().await,
                Err(error) => Err(error.clone()),
            };
            match step {
                Ok(Step::Continues) => {}
                Ok(Step::Finished) => break EndCause::Done,
                Ok(Step::Stopped(reason)) => break EndCause::Stopped(reason),
                Err(SessionError::NoQueue(_)) => {
                    break EndCause::Stopped("the source has been deleted".into());
                }
                Err(error @ SessionError::Unreadable(_)) => {
                    break EndCause::Stopped(error.to_string());
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot go on with a move yet");
                    sleep(PAUSE).await;
                }
            }
        };
        let at = self.clock.now();
        let command = Command::EndMove(id, MoveEnd { cause, at });
        _ = self.cluster.propose(command).await;
    }
}
