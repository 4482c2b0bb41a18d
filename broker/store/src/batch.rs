//! Group commit: one statement for whatever gathered during the previous one. There is no timer.

use tokio::sync::{mpsc, oneshot};

use crate::error::{Result, StoreError};

/// A statement takes no more jobs once it is this large.
const MAX_STATEMENT_BYTES: usize = 8 << 20;
const MAX_JOBS: usize = 512;

pub type Outcomes<T> = Result<Vec<Result<T>>>;

pub trait Worker: Send + 'static {
    type Job: Send + Sync + 'static;
    type Output: Send + 'static;

    fn weight(_job: &Self::Job) -> usize {
        0
    }

    /// Returns one outcome per job, in order, or one error for all.
    fn run(&mut self, jobs: &[Self::Job]) -> impl Future<Output = Outcomes<Self::Output>> + Send;
}

type Envelope<J, T> = (J, oneshot::Sender<Result<T>>);

/// The channel is bounded by its users: each queue or session has one job in it at most.
pub struct Batcher<W: Worker>(mpsc::UnboundedSender<Envelope<W::Job, W::Output>>);

impl<W: Worker> Batcher<W> {
    pub fn spawn(worker: W) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(work(worker, receiver));
        Self(sender)
    }

    /// The job is queued at once, and runs whether or not the future is polled.
    pub fn submit(&self, job: W::Job) -> impl Future<Output = Result<W::Output>> + use<W> {
        let (reply, outcome) = oneshot::channel();
        _ = self.0.send((job, reply));
        let stopped = |_| StoreError::Failed("the writer has stopped".into());
        async move { outcome.await.map_err(stopped)? }
    }
}

async fn work<W: Worker>(
    mut worker: W,
    mut receiver: mpsc::UnboundedReceiver<Envelope<W::Job, W::Output>>,
) {
    while let Some(first) = receiver.recv().await {
        let mut jobs = Vec::new();
        let mut replies = Vec::new();
        let mut bytes = 0;
        let mut next = Some(first);
        while let Some((job, reply)) = next {
            bytes += W::weight(&job);
            jobs.push(job);
            replies.push(reply);
            if bytes >= MAX_STATEMENT_BYTES || jobs.len() >= MAX_JOBS {
                break;
            }
            next = receiver.try_recv().ok();
        }
        let outcomes = worker.run(&jobs).await;
        let outcomes =
            outcomes.unwrap_or_else(|error| jobs.iter().map(|_| Err(error.clone())).collect());
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            _ = reply.send(outcome);
        }
    }
}
