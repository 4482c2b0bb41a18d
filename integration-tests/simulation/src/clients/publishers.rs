//! The clients that publish. Each returns when its connection fails.

use actix_web::http::Method;
use postern_checker::history::Outcome;

use super::amqp::Amqp;
use super::client::{Client, Protocol};
use super::wire::{Event, Outgoing, Wire};
use crate::chance::Chance;

/// Each message to this exchange gets the routing key that the checker expects.
pub const BY_KEY: &str = "amq.fanout";

/// A message but for its number, and the queues that must get it.
pub type Plan = (Outgoing<'static>, &'static [&'static str]);

pub fn to_queue(queue: &'static [&'static str]) -> Plan {
    (
        Outgoing {
            key: queue[0],
            ..Outgoing::default()
        },
        queue,
    )
}

/// A few at a time. One with a deduplication key is sent twice.
pub async fn publish(
    client: &Client,
    protocol: Protocol,
    plan: impl Fn(&Chance) -> Plan,
) -> Option<()> {
    let chance = &client.world.chance;
    let mut wire = client.connect(protocol).await?;
    loop {
        let mut unanswered = Vec::new();
        for _ in 0..chance.among(1..4) {
            let (message, queues) = plan(chance);
            let id = client.sending(queues);
            for _ in 0..=u8::from(message.deduplicates) {
                wire.publish(Outgoing {
                    number: id.body(),
                    key: if message.exchange == BY_KEY {
                        ["a", "b", "c", "d"][id.key()]
                    } else {
                        message.key
                    },
                    ..message
                })?;
                unanswered.push(id);
            }
        }
        for id in unanswered {
            let outcome = match wire.next().await? {
                Event::Done(answer) if answer["routedQueues"] == 0 => {
                    Outcome::Unrouted(client.now())
                }
                Event::Done(_) => Outcome::Confirmed(client.now()),
                Event::Full => Outcome::RolledBack,
                Event::Delivery(_) | Event::Cancelled => panic!("a publisher has no consumer"),
            };
            client.answered(id, outcome);
        }
        client.pause().await;
    }
}

/// Each transaction publishes one number to all the queues, and some are rolled back.
pub async fn transact(client: &Client, queues: &'static [&'static str]) -> Option<()> {
    let mut amqp = Amqp::connect(&client.world, &client.machine(), true).await?;
    loop {
        let id = client.sending(queues);
        let commits = !client.world.chance.one_in(5);
        if !commits {
            client.answered(id, Outcome::RolledBack);
        }
        for key in queues {
            amqp.publish(Outgoing {
                key,
                number: id.body(),
                ..Outgoing::default()
            })?;
        }
        amqp.end_transaction(commits)?;
        amqp.next().await?;
        if commits {
            client.answered(id, Outcome::Confirmed(client.now()));
        }
        client.pause().await;
    }
}

pub async fn publish_over_http(client: &Client, queue: &'static [&'static str]) -> Option<()> {
    loop {
        let id = client.sending(queue);
        let body = Outgoing {
            number: id.body(),
            ..Outgoing::default()
        }
        .body();
        let answer = client
            .http(Method::POST, format!("/publish/{}", queue[0]), body)
            .await;
        answer.filter(|(status, _)| *status == 202)?;
        client.answered(id, Outcome::Confirmed(client.now()));
        client.pause().await;
    }
}

pub async fn publish_from_sql(
    client: &Client,
    exchange: &str,
    queues: &'static [&'static str],
) -> Option<()> {
    let application = client.application();
    loop {
        let id = client.sending(queues);
        let body = Outgoing {
            number: id.body(),
            ..Outgoing::default()
        }
        .body();
        application.publish_from_sql(exchange, body).await.ok()?;
        client.answered(id, Outcome::Confirmed(client.now()));
        client.pause().await;
    }
}
