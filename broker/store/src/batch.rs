//! Group commit: one statement for whatever gathered during the previous one. There is no timer.

use tokio::sync::{mpsc, oneshot};

use super::StoreError;

/// A statement takes no more jobs once it is this large.
const MAX_STATEMENT_BYTES: usize = 8 << 20;
const MAX_JOBS: usize = 512;

pub type Outcomes<T> = Result<Vec<Result<T, StoreError>>, StoreError>;

pub trait Worker: Send + 'static {
    type Job: Send + Sync + 'static;
    type Output: Send + 'static;

    fn weight(_job: &Self::Job) -> usize {
        0
    }

    /// Returns one outcome per job, in order, or one error for all.
    fn run(&mut self, jobs: &[Self::Job]) -> impl Future<Output = Outcomes<Self::Output>> + Send;
}

type Envelope<W> = (
    <W as Worker>::Job,
    oneshot::Sender<Result<<W as Worker>::Output, StoreError>>,
);

/// The channel is bounded by its users: each queue or session has one job in it at most.
pub struct Batcher<W: Worker>(mpsc::UnboundedSender<Envelope<W>>);

impl<W: Worker> Batcher<W> {
    pub fn spawn(worker: W) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(work(worker, receiver));
        Self(sender)
    }

    /// The job is queued at once, and runs whether or not the future is polled.
    pub fn submit(
        &self,
        job: W::Job,
    ) -> impl Future<Output = Result<W::Output, StoreError>> + use<W> {
        let (reply, outcome) = oneshot::channel();
        _ = self.0.send((job, reply));
        async {
            outcome
                .await
                .unwrap_or_else(|_| Err(StoreError::Failed("the writer has stopped".into())))
        }
    }
}

async fn work<W: Worker>(mut worker: W, mut receiver: mpsc::UnboundedReceiver<Envelope<W>>) {
    while let Some(first) = receiver.recv().await {
        let (mut jobs, mut replies, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some((job, reply)) = next {
            bytes += W::weight(&job);
            jobs.push(job);
            replies.push(reply);
            next = if bytes < MAX_STATEMENT_BYTES && jobs.len() < MAX_JOBS {
                receiver.try_recv().ok()
            } else {
                None
            };
        }
        match worker.run(&jobs).await {
            Ok(outcomes) => replies
                .into_iter()
                .zip(outcomes)
                .for_each(|(reply, outcome)| _ = reply.send(outcome)),
            Err(error) => replies
                .into_iter()
                .for_each(|reply| _ = reply.send(Err(error.clone()))),
        }
    }
}
