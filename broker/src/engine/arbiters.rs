//! The threads that actors run on. They take new actors in turn.

use std::sync::atomic::{AtomicUsize, Ordering};

use actix::dev::channel::channel;
use actix::{Actor, Addr, Arbiter, Context};
use postern_seams::Thread;

/// actix's default.
const MAILBOX_CAPACITY: usize = 16;

pub struct Arbiters {
    all: Vec<Thread>,
    turn: AtomicUsize,
}

impl Arbiters {
    pub fn one_per_core() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let start = |_| {
            let (thread, starter) = Thread::new();
            Arbiter::new().spawn(starter);
            thread
        };
        Self {
            all: (0..cores).map(start).collect(),
            turn: AtomicUsize::new(0),
        }
    }

    pub fn only(thread: Thread) -> Self {
        Self {
            all: vec![thread],
            turn: AtomicUsize::new(0),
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
        let (sender, mailbox) = channel(MAILBOX_CAPACITY);
        self.next()
            .spawn(async move { _ = Context::with_receiver(mailbox).run(make()) });
        Addr::new(sender)
    }
}
