//! What a client does, and the thread on which it does that through one connection after another.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::PAUSE;
use super::client::{Client, Shared};

/// Works on one connection until that fails, or the round ends.
type Work = Box<dyn Fn(&Client) -> Option<()> + Send>;

pub struct Role {
    name: &'static str,
    work: Work,
    /// Whether an outage of the database must leave it connected, and refuse it nothing.
    rides_out_outages: bool,
    /// More than can have been on its way when a fault was mended.
    proof_of_service: u64,
    retry_pause: Duration,
    crowd_queue: Option<&'static str>,
}

impl Role {
    pub fn new(name: &'static str, work: impl Fn(&Client) -> Option<()> + Send + 'static) -> Self {
        Self {
            name,
            work: Box::new(work),
            rides_out_outages: true,
            proof_of_service: 8,
            retry_pause: PAUSE,
            crowd_queue: None,
        }
    }

    /// HTTP has a deadline, and SQL's connection is to the database itself.
    pub fn failing_in_outages(self) -> Self {
        Self {
            rides_out_outages: false,
            ..self
        }
    }

    /// Its requests or messages come singly, and each takes several commits.
    pub fn one_at_a_time(self) -> Self {
        Self {
            proof_of_service: 3,
            ..self
        }
    }

    /// It gets few messages, and there are too many like it for quick retries.
    pub fn in_crowd(self, queue: &'static str) -> Self {
        Self {
            proof_of_service: 2,
            retry_pause: 10 * PAUSE,
            crowd_queue: Some(queue),
            ..self
        }
    }

    /// The run does not wait for it.
    pub fn onlooker(self) -> Self {
        Self {
            proof_of_service: 0,
            ..self
        }
    }

    /// `turn` picks its first node.
    pub fn start(self, shared: &Arc<Shared>, turn: usize) -> Running {
        let Self {
            name,
            proof_of_service,
            crowd_queue,
            ..
        } = self;
        let client = Arc::new(Client::new(name, shared, turn));
        let own = client.clone();
        Running {
            client,
            proof_of_service,
            crowd_queue,
            thread: thread::spawn(move || self.play(&own)),
        }
    }

    fn play(&self, client: &Client) {
        while !client.must_stop.load(SeqCst) {
            client.begin_connection();
            let has_failed = (self.work)(client).is_none();
            client.note_closed();
            if client.must_stop.load(SeqCst) {
                return;
            }
            if has_failed && self.rides_out_outages {
                client.history().failures.push((client.now(), self.name));
            }
            client.move_to_next_node();
            thread::sleep(self.retry_pause);
        }
    }
}

pub struct Running {
    pub client: Arc<Client>,
    pub proof_of_service: u64,
    pub crowd_queue: Option<&'static str>,
    pub thread: JoinHandle<()>,
}
