//! Most of the consumers: many to a queue or each on one of its own, and sent a message every few seconds.

use std::collections::HashMap;
use std::ops::RangeFrom;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use super::native::Connection;
use super::role::Role;
use super::{Client, amqp, http, native};
use crate::faults::history::{Lifetime, Outcome};

pub const PREFETCH: u16 = 2;
const FEEDERS: [&str; 3] = [
    "first feeder of the crowd",
    "second feeder of the crowd",
    "third feeder of the crowd",
];
const QUEUES_PER_TURN: usize = 4;
const TURN_INTERVAL: Duration = Duration::from_millis(400);
const FEEDING_PAUSE: Duration = Duration::from_millis(150);

#[derive(Clone, Copy)]
enum Protocols {
    NativeAndAmqp,
    /// Native, and they leave a node that is paused. So a queue's old owner wakes to see its last consumer go.
    Impatient,
    Http,
}

pub struct Queue {
    pub name: &'static str,
    /// With one, its consumers declare it.
    pub lifetime: Option<Lifetime>,
    pub consumers: usize,
    protocols: Protocols,
    body_size: usize,
}

pub static QUEUES: LazyLock<Vec<Queue>> = LazyLock::new(|| {
    use Lifetime::{AutoDelete, Exclusive};
    use Protocols::{Http, Impatient, NativeAndAmqp};
    // The name, how many such queues, the consumers of each, and so on.
    let families = [
        ("shared", 15, 10, NativeAndAmqp, None, 0),
        // Their consumers read enough for flow control to matter.
        ("bulky", 2, 8, NativeAndAmqp, None, 24_000),
        ("shared-polled", 2, 5, Http, None, 0),
        (
            "shared-auto-delete",
            12,
            4,
            NativeAndAmqp,
            Some(AutoDelete),
            0,
        ),
        ("auto-delete", 10, 1, NativeAndAmqp, Some(AutoDelete), 0),
        (
            "restless-auto-delete",
            12,
            1,
            Impatient,
            Some(AutoDelete),
            0,
        ),
        ("reply", 45, 1, NativeAndAmqp, Some(Exclusive), 0),
    ];
    let mut queues = Vec::new();
    for (family, count, consumers, protocols, lifetime, body_size) in families {
        for number in 1..=count {
            let name = format!("{family}-{number}").leak();
            queues.push(Queue {
                name,
                lifetime,
                consumers,
                protocols,
                body_size,
            });
        }
    }
    queues
});

/// Each consumer's name and queue.
static SEATS: LazyLock<Vec<(&str, &Queue)>> = LazyLock::new(|| {
    let seats_at = |queue: &'static Queue| {
        (1..=queue.consumers).map(move |number| {
            (
                &*format!("consumer {number} of {}", queue.name).leak(),
                queue,
            )
        })
    };
    QUEUES.iter().flat_map(seats_at).collect()
});

pub fn feeders() -> impl Iterator<Item = Role> {
    FEEDERS
        .into_iter()
        .enumerate()
        .map(|(share, name)| Role::new(name, move |client| feed(client, share)))
}

pub fn consumers() -> impl Iterator<Item = Role> {
    SEATS.iter().enumerate().map(|(index, &(name, queue))| {
        let role = match queue.protocols {
            Protocols::NativeAndAmqp if index % 2 == 0 => {
                Role::new(name, |client| amqp::join_crowd(client, queue))
            }
            Protocols::NativeAndAmqp => {
                Role::new(name, |client| native::join_crowd(client, queue, false))
            }
            Protocols::Impatient => {
                Role::new(name, |client| native::join_crowd(client, queue, true))
            }
            Protocols::Http => {
                Role::new(name, |client| http::join_crowd(client, queue)).failing_in_outages()
            }
        };
        role.in_crowd(queue.name)
    })
}

/// Goes round its share of the queues. While the run waits for some of them, it serves those instead, and faster.
fn feed(client: &Client, share: usize) -> Option<()> {
    let (mut connection, mut numbers) = (Connection::open(client, 0)?, 0..);
    let own_queues = QUEUES.iter().skip(share).step_by(FEEDERS.len());
    let mut in_turn = own_queues.clone().cycle();
    let mut next_turn = Instant::now();
    while !client.must_stop.load(SeqCst) {
        let awaited = client.shared.awaited_queues.lock().unwrap().clone();
        let mut queues: Vec<_> = own_queues
            .clone()
            .filter(|queue| awaited.contains(queue.name))
            .collect();
        if queues.is_empty() && Instant::now() >= next_turn {
            queues.extend(in_turn.by_ref().take(QUEUES_PER_TURN));
            next_turn = Instant::now() + TURN_INTERVAL;
        }
        serve(client, &mut connection, &queues, &mut numbers)?;
        sleep(FEEDING_PAUSE);
    }
    Some(())
}

/// Sends each queue a message for each of its consumers.
fn serve(
    client: &Client,
    connection: &mut Connection,
    queues: &[&'static Queue],
    numbers: &mut RangeFrom<u64>,
) -> Option<()> {
    let mut unanswered = HashMap::new();
    for queue in queues {
        for number in numbers.take(queue.consumers) {
            let id = client.sending(number, std::slice::from_ref(&queue.name));
            let body = id.body().to_string() + &" ".repeat(queue.body_size);
            let publish = json!({ "exchangeName": "", "routingKey": queue.name, "message": body });
            unanswered.insert(connection.send("PUBLISH", publish)?, id);
        }
    }
    while !unanswered.is_empty() {
        let answer = connection
            .read()
            .filter(|answer| answer["success"] == true)?;
        let id = unanswered
            .remove(answer["requestId"].as_str().unwrap())
            .unwrap();
        if answer["payload"]["routedQueues"] == 0 {
            client.set_outcome(id, Outcome::Unrouted(client.now()));
        } else {
            client.confirmed(id);
        }
    }
    Some(())
}
