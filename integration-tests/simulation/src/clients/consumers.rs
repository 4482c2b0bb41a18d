//! The clients that consume. Each returns when its connection fails.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use actix_web::http::Method;
use postern_checker::history::Lifetime;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::amqp::Amqp;
use super::client::{Client, Protocol};
use super::wire::{Delivery, Event, Terms, Verdict, Wire};
use crate::chance::Chance;

/// How often an idle consumer looks whether its node has stopped answering, in place of a heartbeat.
const HEARTBEAT: Duration = Duration::from_millis(700);

#[derive(Clone, Copy)]
pub struct Habits {
    pub terms: Terms,
    /// At most, on each message.
    pub work_millis: u64,
    pub verdict: fn(&Chance) -> Verdict,
    pub leaves_paused_node: bool,
}

impl Habits {
    pub fn draw(chance: &Chance) -> Self {
        Self {
            terms: Terms {
                prefetch: chance.pick(&[3, 10, 100]),
                ..Terms::default()
            },
            work_millis: chance.pick(&[1, 20, 200]),
            verdict: |_| Verdict::Ack,
            leaves_paused_node: chance.one_in(3),
        }
    }

    pub fn with_nacks(self) -> Self {
        Self {
            verdict: |chance| {
                if chance.one_in(5) {
                    Verdict::Requeue
                } else {
                    Verdict::Ack
                }
            },
            ..self
        }
    }
}

pub async fn consume(
    client: &Client,
    protocol: Protocol,
    queue: &'static str,
    habits: Habits,
) -> Option<()> {
    take(client, &mut *client.connect(protocol).await?, queue, habits).await
}

/// From where the last connection left off, or from the start.
pub async fn follow_stream(
    client: &Client,
    queue: &'static str,
    mut habits: Habits,
    from_start: bool,
) -> Option<()> {
    let last = client
        .history()
        .seen
        .iter()
        .rev()
        .find_map(|seen| seen.offset);
    habits.terms.offset = Some(last.filter(|_| !from_start).map_or(0, |last| last + 1));
    consume(client, Protocol::Either, queue, habits).await
}

pub async fn declare_and_consume(
    client: &Client,
    queue: &'static str,
    lifetime: Lifetime,
    habits: Habits,
) -> Option<()> {
    let mut native = client.native().await?;
    let is_exclusive = lifetime == Lifetime::Exclusive;
    let declaration = json!({
        "name": queue,
        "durable": !is_exclusive,
        "exclusive": is_exclusive,
        "autoDelete": !is_exclusive,
        "arguments": { "x-delivery-limit": -1 },
    });
    native.call("QUEUE_DECLARE", declaration).await?;
    take(client, &mut native, queue, habits).await
}

async fn take(
    client: &Client,
    wire: &mut dyn Wire,
    queue: &'static str,
    habits: Habits,
) -> Option<()> {
    let chance = &client.world.chance;
    wire.consume(queue, habits.terms).await?;
    client.note_connected();
    client.subscribed(queue, habits.terms.prefetch.into());
    let mut held = BTreeMap::<(Instant, usize), Value>::new();
    let mut unanswered = VecDeque::new();
    while !(habits.leaves_paused_node && client.machine().is_paused()) {
        for ((_, place), tag) in held.extract_if(.., |(done, _), _| *done <= Instant::now()) {
            let verdict = (habits.verdict)(chance);
            client.history().seen[place].is_requeued = verdict == Verdict::Requeue;
            if verdict == Verdict::Ack {
                let id = client.history().seen[place].id;
                client.history().acks_sent.entry(id).or_insert(client.now());
            }
            if wire.settle(&tag, verdict)? {
                unanswered.push_back((verdict == Verdict::Ack).then_some(place));
            }
        }
        let next_done = held.keys().next().map(|(done, _)| *done);
        let Ok(event) =
            timeout_at(next_done.unwrap_or(Instant::now() + HEARTBEAT), wire.next()).await
        else {
            continue;
        };
        match event? {
            Event::Delivery(delivery) => {
                let done = Instant::now() + chance.millis(0..habits.work_millis);
                held.insert((done, client.saw(queue, &delivery)), delivery.tag);
                client.amend_subscription(|it| it.most_held = it.most_held.max(held.len()));
            }
            Event::Done(_) | Event::Full => {
                unanswered
                    .pop_front()
                    .flatten()
                    .into_iter()
                    .for_each(|place| client.ack_answered(place));
            }
            Event::Cancelled => {
                client.amend_subscription(|it| it.cancelled_at = Some(client.now()));
                return None;
            }
        }
    }
    // Until its node runs again, the queue takes this consumer and its successor for two.
    client.history().shared.insert(queue);
    None
}

/// Fetches a few messages, and acknowledges them in one transaction.
pub async fn fetch_in_transactions(client: &Client, queue: &'static str) -> Option<()> {
    let mut amqp = Amqp::connect(&client.world, &client.machine(), true).await?;
    client.note_connected();
    loop {
        let mut places = Vec::new();
        while places.len() < 10
            && let Event::Delivery(delivery) = amqp.get(queue).await?
        {
            places.push(client.saw(queue, &delivery));
            amqp.settle(&delivery.tag, Verdict::Ack)?;
        }
        client.pause().await;
        amqp.end_transaction(true)?;
        amqp.next().await?;
        places
            .into_iter()
            .for_each(|place| client.ack_answered(place));
    }
}

pub async fn poll_over_http(client: &Client, queue: &'static str) -> Option<()> {
    loop {
        client.begin_connection();
        let path = format!("/consume/{queue}?visibility=3s&timeout=2s&limit=8");
        let answer = client.http(Method::GET, path, String::new()).await;
        let (_, messages) = answer.filter(|(status, _)| *status < 300)?;
        let see = |message: &Value| {
            let text = message["payload_text"]
                .as_str()
                .expect("a body is text")
                .trim_matches('"');
            let delivery = Delivery::of(message["id"].clone(), text, false);
            let place = client.saw(queue, &delivery);
            client.history().seen[place].is_redelivered = None;
            (place, delivery.tag)
        };
        for (place, id) in Vec::from_iter(messages.as_array().into_iter().flatten().map(see)) {
            let path = format!("/ack/{queue}/{}", id.as_str()?);
            let answer = client.http(Method::POST, path, String::new()).await;
            answer.filter(|(status, _)| *status == 200)?;
            client.ack_answered(place);
        }
        client.pause().await;
    }
}
