//! One queue's write on its way through the store, and the means to answer it.

use std::mem::replace;

use futures_util::future::BoxFuture;
use postern_queue::{FanOut, bytes_to_write};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::fence::{Overlap, Predecessor, Progress, QueueWrite};
use crate::error::{Result, StoreError};

/// What a row costs beside its bytes.
const ROW_WEIGHT: usize = 128;

pub struct Job {
    pub write: QueueWrite,
    /// About as many bytes as would take the database as long to write.
    pub weight: usize,
    pub submitted_at: Instant,
    reply: oneshot::Sender<Result<Progress>>,
    /// For the commit that overlaps this one.
    has_succeeded: Option<watch::Sender<bool>>,
}

impl Job {
    pub fn new(write: QueueWrite) -> (Self, BoxFuture<'static, Result<Progress>>) {
        let messages = write.changes.messages();
        let carried: usize = messages
            .map(|message| ROW_WEIGHT + bytes_to_write(message, 1))
            .sum();
        let (reply, outcome) = channel();
        let job = Self {
            weight: ROW_WEIGHT + carried + write.changes.stored_bytes,
            write,
            submitted_at: Instant::now(),
            reply,
            has_succeeded: None,
        };
        (job, outcome)
    }

    pub fn fan_outs(&self) -> &[FanOut] {
        &self.write.changes.fan_outs
    }

    /// Lets the queue begin its next commit, if that pays and is safe. That commit cannot see this one's work, and would
    /// deadlock with it over any row that both change: a failed message, a key, a delay or the last owner's states.
    pub fn offer_overlap(&mut self, least_bytes: usize) {
        let QueueWrite {
            fence,
            state,
            changes,
            ..
        } = &self.write;
        let is_plain = changes.failed.is_empty() && !changes.has_delays_keys_or_moves();
        if is_plain && state.version > fence.first_version && self.weight >= least_bytes {
            let after = Predecessor(
                self.has_succeeded
                    .insert(watch::Sender::new(false))
                    .subscribe(),
            );
            let (reply, outcome) = channel();
            _ = replace(&mut self.reply, reply)
                .send(Ok(Progress::Begun(Overlap { least_bytes, after }, outcome)));
        }
    }

    pub fn finish(self, result: Result<()>) {
        if let Some(has_succeeded) = self.has_succeeded {
            has_succeeded.send_replace(result.is_ok());
        }
        // The queue takes its changes back without a copy if nobody else holds them.
        drop(self.write);
        _ = self.reply.send(result.map(|()| Progress::Committed));
    }
}

fn channel() -> (
    oneshot::Sender<Result<Progress>>,
    BoxFuture<'static, Result<Progress>>,
) {
    let (reply, outcome) = oneshot::channel();
    let stopped = |_| StoreError::Failed("the writer has stopped".into());
    (
        reply,
        Box::pin(async move { outcome.await.map_err(stopped)? }),
    )
}
