//! Tells openraft what a log entry holds, what applying one returns, and where its tasks run.

use std::io::Cursor;
use std::time::Duration;

use openraft::{AsyncRuntime, TokioRuntime};
use postern_catalog::{Command, Outcome, Refusal};
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle, spawn_local};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, Sleep, Timeout};

openraft::declare_raft_types!(
    pub Types: D = Command, R = Result<Outcome, Refusal>, AsyncRuntime = LocalTasks
);

/// tokio, except that a task stays in the `LocalSet` of the one that starts it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LocalTasks;

impl AsyncRuntime for LocalTasks {
    type JoinError = JoinError;
    type JoinHandle<T: Send + 'static> = JoinHandle<T>;
    type Sleep = Sleep;
    type Instant = Instant;
    type TimeoutError = Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = Timeout<T>;
    type ThreadLocalRng = <TokioRuntime as AsyncRuntime>::ThreadLocalRng;
    type OneshotSender<T: Send> = <TokioRuntime as AsyncRuntime>::OneshotSender<T>;
    type OneshotReceiverError = oneshot::error::RecvError;
    type OneshotReceiver<T: Send> = oneshot::Receiver<T>;

    fn spawn<T: Future<Output: Send> + Send + 'static>(task: T) -> JoinHandle<T::Output> {
        spawn_local(task)
    }

    fn sleep(duration: Duration) -> Sleep {
        TokioRuntime::sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> Sleep {
        TokioRuntime::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(duration: Duration, work: F) -> Timeout<F> {
        TokioRuntime::timeout(duration, work)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(deadline: Instant, work: F) -> Timeout<F> {
        TokioRuntime::timeout_at(deadline, work)
    }

    fn is_panic(error: &JoinError) -> bool {
        error.is_panic()
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        TokioRuntime::thread_rng()
    }

    fn oneshot<T: Send>() -> (Self::OneshotSender<T>, oneshot::Receiver<T>) {
        TokioRuntime::oneshot()
    }
}
