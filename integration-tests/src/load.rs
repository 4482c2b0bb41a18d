//! Clients that keep working in the background while a test breaks things. Bodies are numbers from 0.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::{Client, wait_until};

const WINDOW: u64 = 40;

#[derive(Clone, Copy)]
pub enum Target {
    Queue(&'static str),
    /// With the number of queues that must get a copy.
    Exchange(&'static str, u64),
}

#[derive(Clone, Copy, Default)]
struct Progress {
    confirmed: u64,
    longest_wait: Duration,
    must_stop: bool,
}

pub struct Publisher {
    progress: Arc<Mutex<Progress>>,
    thread: JoinHandle<()>,
}

impl Publisher {
    /// Sends to each of `targets` in turn, until stopped or disconnected.
    pub fn start(client: Client, targets: &[Target]) -> Self {
        let (progress, targets) = (Arc::<Mutex<Progress>>::default(), targets.to_vec());
        let shared = progress.clone();
        Self {
            progress,
            thread: thread::spawn(move || _ = publish(client, &targets, &shared)),
        }
    }

    pub fn confirmed(&self) -> u64 {
        self.progress.lock().unwrap().confirmed
    }

    /// Waits for more confirms than can have been on their way already.
    #[track_caller]
    pub fn wait_for_progress(&self) {
        let wanted = self.confirmed() + 5 * WINDOW;
        wait_until("more publishes are confirmed", || {
            assert!(
                !self.thread.is_finished(),
                "the publisher lost its connection"
            );
            self.confirmed() >= wanted
        });
    }

    /// Returns how many were confirmed, and the longest time between two confirms.
    pub fn stop(self) -> (u64, Duration) {
        self.progress.lock().unwrap().must_stop = true;
        self.thread.join().unwrap();
        let Progress {
            confirmed,
            longest_wait,
            ..
        } = *self.progress.lock().unwrap();
        (confirmed, longest_wait)
    }
}

fn publish(mut client: Client, targets: &[Target], progress: &Mutex<Progress>) -> Option<()> {
    let route = |number: u64| match targets[number as usize % targets.len()] {
        Target::Queue(queue) => ("", queue, 1),
        Target::Exchange(exchange, copies) => (exchange, "", copies),
    };
    let (mut sent, mut last_confirm) = (0, Instant::now());
    loop {
        let Progress {
            confirmed,
            must_stop,
            ..
        } = *progress.lock().unwrap();
        while sent < confirmed + WINDOW && !must_stop {
            let (exchange, key, _) = route(sent);
            client
                .try_send(
                    "PUBLISH",
                    json!({ "exchangeName": exchange, "routingKey": key, "message": sent }),
                )
                .ok()?;
            sent += 1;
        }
        if confirmed == sent {
            return Some(());
        }
        let response = client
            .read_frame()
            .filter(|frame| frame["type"] == "RESPONSE")?;
        assert_eq!(
            response["payload"]["routedQueues"],
            route(confirmed).2,
            "{response}"
        );
        let mut progress = progress.lock().unwrap();
        progress.confirmed += 1;
        progress.longest_wait = progress.longest_wait.max(last_confirm.elapsed());
        last_confirm = Instant::now();
    }
}

/// The bodies that a queue delivered.
#[derive(Default)]
pub struct Seen {
    /// Each once, in the order of their first deliveries.
    pub numbers: Vec<u64>,
    pub repeats: usize,
    distinct: HashSet<u64>,
    message_ids: HashSet<String>,
}

impl Seen {
    pub fn note(&mut self, number: u64) {
        if self.distinct.insert(number) {
            self.numbers.push(number);
        } else {
            self.repeats += 1;
        }
    }

    /// Empties the queue.
    pub fn draining(client: &mut Client, queue: &str) -> Self {
        let mut seen = Self::default();
        client
            .drain(queue)
            .iter()
            .for_each(|body| seen.note(body.as_u64().unwrap()));
        seen
    }

    /// Every number from 0 came in order with no gap, up to `confirmed` at least.
    #[track_caller]
    pub fn assert_complete(&self, confirmed: u64) {
        let misplaced = (0..)
            .zip(&self.numbers)
            .find(|(expected, number)| expected != *number);
        assert_eq!(
            misplaced, None,
            "expected the first number, but the second came"
        );
        assert!(
            self.numbers.len() as u64 >= confirmed,
            "{} of {confirmed} arrived",
            self.numbers.len()
        );
    }
}

pub struct Consumer {
    seen: Arc<Mutex<Seen>>,
    thread: JoinHandle<()>,
}

impl Consumer {
    /// Acknowledges everything, until disconnected.
    pub fn start(mut client: Client, queue: &str) -> Self {
        client.consume(queue, WINDOW as u32);
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        Self {
            seen,
            thread: thread::spawn(move || _ = consume(client, &shared)),
        }
    }

    /// Returns the number of repeats.
    #[track_caller]
    pub fn wait_for_all(self, confirmed: u64) -> usize {
        wait_until("every confirmed message has arrived", || {
            assert!(
                !self.thread.is_finished(),
                "the consumer failed or lost its connection"
            );
            self.seen.lock().unwrap().numbers.len() as u64 >= confirmed
        });
        let seen = self.seen.lock().unwrap();
        seen.assert_complete(confirmed);
        seen.repeats
    }
}

fn consume(mut client: Client, seen: &Mutex<Seen>) -> Option<()> {
    loop {
        let frame = client.read_frame()?;
        if frame["type"] == "RESPONSE" {
            assert_eq!(frame["success"], true, "{frame}");
            continue;
        }
        let delivery = Some(&frame["payload"]).filter(|_| frame["event"] == "MESSAGE_DELIVERED")?;
        client
            .try_send("ACK", json!({ "deliveryTag": delivery["deliveryTag"] }))
            .ok()?;
        let mut seen = seen.lock().unwrap();
        let is_new = seen.message_ids.insert(delivery["messageId"].to_string());
        assert!(
            is_new || delivery["redelivered"] == true,
            "a repeat was not flagged: {delivery}"
        );
        seen.note(delivery["body"].as_u64().unwrap());
    }
}
