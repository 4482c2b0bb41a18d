//! The threads that actors run on. They take new actors in turn, and the store's writers share theirs with a few queues.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use actix::dev::channel::channel;
use actix::{Actor, Addr, Arbiter, Context};
use futures_util::FutureExt;
use postern_seams::Thread;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_local;

/// actix's default.
const MAILBOX_CAPACITY: usize = 16;
/// Any more could keep that thread too busy for the commits of all the other queues.
const PLACES_BESIDE_WRITERS: usize = 4;

pub struct Arbiters {
    all: Vec<Thread>,
    turn: AtomicUsize,
    of_writers: Thread,
    places_beside_writers: Arc<Semaphore>,
}

impl Arbiters {
    /// Call it on the thread that has opened the store.
    pub fn one_per_core() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let start = |_| {
            let (thread, starter) = Thread::new();
            Arbiter::new().spawn(starter);
            thread
        };
        Self::new((0..cores).map(start).collect(), Thread::current())
    }

    pub fn only(thread: Thread) -> Self {
        Self::new(vec![thread.clone()], thread)
    }

    fn new(all: Vec<Thread>, of_writers: Thread) -> Self {
        Self {
            all,
            turn: AtomicUsize::new(0),
            of_writers,
            places_beside_writers: Arc::new(Semaphore::new(PLACES_BESIDE_WRITERS)),
        }
    }

    pub fn next(&self) -> &Thread {
        &self.all[self.turn.fetch_add(1, Ordering::Relaxed) % self.all.len()]
    }

    /// `make` runs on the actor's thread.
    pub fn start<A: Actor<Context = Context<A>>>(
        &self,
        make: impl FnOnce() -> A + Send + 'static,
    ) -> Addr<A> {
        start_on(self.next(), None, make)
    }

    /// Starts it elsewhere if no place is free. Beside the writers, handing a commit over and back wakes no thread.
    pub fn start_beside_writers<A: Actor<Context = Context<A>>>(
        &self,
        make: impl FnOnce() -> A + Send + 'static,
    ) -> Addr<A> {
        match self.places_beside_writers.clone().try_acquire_owned() {
            Ok(place) => start_on(&self.of_writers, Some(place), make),
            Err(_) => self.start(make),
        }
    }
}

/// The actor keeps `place` until it stops.
fn start_on<A: Actor<Context = Context<A>>>(
    thread: &Thread,
    place: Option<OwnedSemaphorePermit>,
    make: impl FnOnce() -> A + Send + 'static,
) -> Addr<A> {
    let (sender, mailbox) = channel(MAILBOX_CAPACITY);
    thread.spawn(async move {
        let running = Context::with_receiver(mailbox).into_future(make());
        spawn_local(running.map(|()| drop(place)));
    });
    Addr::new(sender)
}

#[cfg(test)]
mod tests {
    use std::thread::{self, ThreadId};

    use tokio::sync::oneshot;

    use super::*;

    /// Stops when its address is dropped.
    struct Idle;

    impl Actor for Idle {
        type Context = Context<Self>;
    }

    async fn start(arbiters: &Arbiters) -> (ThreadId, Addr<Idle>) {
        let (report, started_on) = oneshot::channel();
        let actor = arbiters.start_beside_writers(|| {
            report.send(thread::current().id()).unwrap();
            Idle
        });
        (started_on.await.unwrap(), actor)
    }

    #[test]
    fn only_a_few_actors_at_a_time_share_the_writers_thread() {
        actix_rt::System::new().block_on(async {
            let (arbiters, of_writers) = (Arbiters::one_per_core(), thread::current().id());
            let mut few = Vec::new();
            for _ in 0..PLACES_BESIDE_WRITERS {
                few.push(start(&arbiters).await);
            }
            assert!(few.iter().all(|(thread, _)| *thread == of_writers));
            assert_ne!(start(&arbiters).await.0, of_writers);

            few.pop();
            tokio::task::yield_now().await;
            assert_eq!(start(&arbiters).await.0, of_writers);
        });
    }
}
