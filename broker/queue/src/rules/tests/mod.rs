//! Runs the rules against tables in memory, through random histories.

mod batches;
mod interleaving;
mod keys;
mod model;
mod stream;
mod tables;

use std::time::Duration;

use postern_protocol::amqp::Properties;
use postern_protocol::death::{Reason, Target};
use postern_protocol::{DeduplicationKey, Draft, Handling, Message, MessageId, Overflow};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::Payload;
use crate::{Subscription, Terms};

/// Times are milliseconds.
#[derive(Clone, Copy, Debug, Default)]
struct Sent {
    size: u8,
    priority: u8,
    ttl: Option<u8>,
    delay: u8,
    key: Option<u8>,
}

impl Sent {
    fn any() -> impl Strategy<Value = Self> {
        let sometimes = |range| prop::option::weighted(0.3, range);
        (
            0..8_u8,
            0..4_u8,
            sometimes(0..60_u8),
            sometimes(1..60),
            sometimes(0..4),
        )
            .prop_map(|(size, priority, ttl, delay, key)| Self {
                size,
                priority,
                ttl,
                delay: delay.unwrap_or(0),
                key,
            })
    }

    /// `number` is its routing key.
    fn message(self, number: u64, now: Timestamp) -> Message {
        let ttl = self.ttl.map(|ttl| ttl.to_string());
        let (priority, expiration) = (Some(self.priority), ttl.as_deref().map(str::as_bytes));
        let key = self.key.map(|key| DeduplicationKey::new(&[key], true));
        let draft = Draft {
            routing_key: &number.to_string(),
            handling: Handling {
                delay: millis(self.delay),
                key,
                ..Handling::default()
            },
            basic_properties: &Properties {
                priority,
                expiration,
                ..Properties::default()
            }
            .encode(),
            body: &vec![0; self.size.into()],
            ..Draft::default()
        };
        Message::new(MessageId::from_random(0), now, draft)
    }
}

fn number_of(message: &Message) -> u64 {
    message.routing_key().parse().unwrap()
}

fn number_in(payload: &Payload) -> u64 {
    number_of(payload.whole().unwrap())
}

fn millis(count: u8) -> Duration {
    Duration::from_millis(count.into())
}

fn subscription(terms: Terms) -> Subscription {
    Subscription {
        consumer: 1,
        credit: u32::MAX,
        terms,
        is_resumed: false,
    }
}

fn any_arguments() -> impl Strategy<Value = QueueArguments> {
    let overflow = select(vec![
        Overflow::DropHead,
        Overflow::RejectPublish,
        Overflow::RejectPublishDlx,
    ]);
    let time = |range: std::ops::Range<u8>| prop::option::weighted(0.4, range.prop_map(millis));
    (
        select(vec![0, 2]),
        prop::option::of(0..12_u64),
        overflow,
        time(0..90),
        time(1..30),
    )
        .prop_map(
            |(max_priority, max_length, overflow, message_ttl, shortest_retry)| QueueArguments {
                max_priority,
                max_length,
                overflow,
                message_ttl,
                shortest_retry,
                redeliveries: Some(2),
                deduplication_window: Some(millis(50)),
                ..QueueArguments::default()
            },
        )
}

fn setup(arguments: QueueArguments, has_target: bool) -> Setup {
    let (vhost, queue, failures, time) = Default::default();
    let death = Death {
        vhost,
        queue,
        target: Target::Queue("dead".into()),
        reason: Reason::Rejected,
        failures,
        time,
    };
    Setup {
        arguments,
        death: has_target.then_some(death),
        ..Setup::default()
    }
}
