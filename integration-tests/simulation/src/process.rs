//! A process: a set of tasks that can be paused or ended together.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use tokio::runtime::UnhandledPanic;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::Instant;

/// Virtual time stands still while any task can run, so a task that never waits would hang the run.
const MAX_POLLS_AT_ONE_TIME: u32 = 100_000;

#[derive(Clone, Default)]
pub struct Process(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// How many faults pause it.
    pauses: usize,
    has_ended: bool,
    scheduler: Option<Waker>,
}

/// A panic in any of them fails the run, though a node would survive some.
pub fn strict_tasks() -> LocalSet {
    let mut tasks = LocalSet::new();
    tasks.unhandled_panic(UnhandledPanic::ShutdownRuntime);
    tasks
}

impl Process {
    pub fn run(&self, node: u64, main: impl Future<Output = ()> + 'static) {
        let mut tasks = strict_tasks();
        tasks.spawn_local(main);
        let process = self.clone();
        let span = tracing::error_span!("node", id = node);
        let mut polls = (Instant::now(), 0);
        spawn_local(poll_fn(move |context| {
            process.0.lock().scheduler = Some(context.waker().clone());
            if process.has_ended() {
                return Poll::Ready(());
            }
            if !process.is_paused() {
                let now = Instant::now();
                polls = (now, if polls.0 == now { polls.1 + 1 } else { 0 });
                assert!(polls.1 < MAX_POLLS_AT_ONE_TIME, "node {node} spins");
                _ = span.in_scope(|| Pin::new(&mut tasks).poll(context));
            }
            Poll::Pending
        }));
    }

    pub fn is_paused(&self) -> bool {
        self.0.lock().pauses > 0
    }

    pub fn has_ended(&self) -> bool {
        self.0.lock().has_ended
    }

    pub fn pause(&self) {
        self.change(|state| state.pauses += 1);
    }

    pub fn resume(&self) {
        self.change(|state| state.pauses -= 1);
    }

    pub fn end(&self) {
        self.change(|state| state.has_ended = true);
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        state.scheduler.take().into_iter().for_each(Waker::wake);
    }
}
