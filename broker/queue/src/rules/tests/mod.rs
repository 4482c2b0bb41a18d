//! Runs the rules against tables in memory, through random histories.

mod batches;
mod interleaving;
mod keys;
mod model;
mod order;
mod repeats;
mod stream;
mod tables;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use postern_protocol::amqp::Properties;
use postern_protocol::death::{Death, Reason, Target};
use postern_protocol::{
    DeduplicationKey, Draft, Handling, Message, MessageId, Overflow, QueueArguments,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tables::Driven;

use super::*;
use crate::{Payload, Terms};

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
        let ttl = sometimes(0..60_u8);
        let fields = (0..8_u8, 0..4_u8, ttl, sometimes(1..60), sometimes(0..4));
        fields.prop_map(|(size, priority, ttl, delay, key)| Self {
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
        let key = self.key.map(|key| DeduplicationKey::new(&[key], true));
        let draft = Draft {
            routing_key: &number.to_string(),
            handling: Handling {
                delay: millis(self.delay),
                key,
                ..Handling::default()
            },
            basic_properties: &Properties {
                priority: Some(self.priority),
                expiration: ttl.as_deref().map(str::as_bytes),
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

fn subscription(prefetch: u32) -> Subscription {
    Subscription {
        consumer: 1,
        credit: u32::MAX,
        terms: Terms {
            prefetch,
            ..Terms::default()
        },
        is_resumed: false,
    }
}

fn any_arguments() -> impl Strategy<Value = QueueArguments> {
    use Overflow::{DropHead, RejectPublish, RejectPublishDlx};
    let overflow = select(vec![DropHead, RejectPublish, RejectPublishDlx]);
    let time = |range: std::ops::Range<u8>| prop::option::weighted(0.4, range.prop_map(millis));
    let length = prop::option::of(0..12_u64);
    let top = select(vec![0, 2]);
    (top, length, overflow, time(0..90), time(1..30)).prop_map(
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
    let death = Death {
        vhost: Default::default(),
        queue: Default::default(),
        target: Target::Queue("dead".into()),
        reason: Reason::Rejected,
        failures: 0,
        time: Timestamp::default(),
    };
    Setup {
        arguments,
        death: has_target.then_some(death),
        ..Setup::default()
    }
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
