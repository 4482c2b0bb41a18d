//! A place where a node's tasks run. In a simulation, all of a node's threads are one set of tasks, which can be
//! paused or dropped as a process is. So a task starts others with `spawn_local`, which keeps them in that set.

use std::pin::Pin;

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Its channel holds only tasks that are about to start.
#[derive(Clone)]
pub struct Thread(mpsc::UnboundedSender<Task>);

impl Thread {
    /// The tasks run in the `LocalSet` that polls the future.
    pub fn new() -> (Self, impl Future<Output = ()> + Send) {
        let (sender, mut tasks) = mpsc::unbounded_channel::<Task>();
        let starter = async move {
            while let Some(task) = tasks.recv().await {
                spawn_local(task);
            }
        };
        (Self(sender), starter)
    }

    /// The caller's own `LocalSet`.
    pub fn current() -> Self {
        let (thread, starter) = Self::new();
        spawn_local(starter);
        thread
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        _ = self.0.send(Box::pin(task));
    }

    /// `None` if the task panics, or the thread has ended. The task goes on even if this is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = oneshot::channel();
        self.spawn(async move { _ = sender.send(task.await) });
        outcome.await.ok()
    }
}
