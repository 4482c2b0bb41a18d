use std::panic::Location;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use lapin::options::QueueDeclareOptions;
use serde_json::json;

use super::{BATCH, Client, FAN_OUT, IDLE_CHECK, SILENCE_LIMIT, crowd};
use crate::amqp::{Amqp, Wait, field_table, plain};
use crate::faults::history::{Lifetime, MessageId, Outcome};

/// lapin may never finish a login that begins as its node is killed. A live node closes one after half of this time.
const LOGIN_LIMIT: Duration = Duration::from_secs(20);

#[track_caller]
fn answer_within<T>(limit: Duration, call: impl Wait<T>) -> Option<T> {
    let Some(answer) = call.within(limit) else {
        println!(
            "    the call at {} got no answer in {limit:?}",
            Location::caller()
        );
        return None;
    };
    answer.ok()
}

#[track_caller]
pub fn answer<T>(call: impl Wait<T>) -> Option<T> {
    answer_within(SILENCE_LIMIT, call)
}

pub fn connect(client: &Client) -> Option<Amqp> {
    let login = Amqp::log_in(&client.addresses(0).amqp, "guest", "guest");
    answer_within(LOGIN_LIMIT, login)
}

fn send(amqp: &Amqp, exchange: &str, key: &str, id: MessageId) -> Option<lapin::PublisherConfirm> {
    // Some are large enough to be stored in parts.
    let body = format!(
        "{:<1$}",
        id.body(),
        if id.number.is_multiple_of(7) {
            20_000
        } else {
            0
        }
    );
    answer(amqp.basic_publish(
        exchange.into(),
        key.into(),
        Default::default(),
        body.as_bytes(),
        plain(),
    ))
}

pub fn publish(client: &Client) -> Option<()> {
    let amqp = connect(client)?;
    answer(amqp.confirm_select(Default::default()))?;
    for first in client.batches() {
        let ids = (first..first + BATCH).map(|number| client.sending(number, FAN_OUT));
        for (id, confirm) in ids
            .map(|id| Some((id, send(&amqp, "fan", "", id)?)))
            .collect::<Option<Vec<_>>>()?
        {
            answer(confirm).filter(|confirm| confirm.is_ack())?;
            client.confirmed(id);
        }
    }
    Some(())
}

/// Each publishes one number to three queues, and every fifth is rolled back.
pub fn transact(client: &Client) -> Option<()> {
    const QUEUES: &[&str] = &["tx-a", "tx-b", "kept"];
    let amqp = connect(client)?;
    answer(amqp.tx_select())?;
    for number in client.batches() {
        let (id, commits) = (client.sending(number, QUEUES), number % 5 > 0);
        if !commits {
            client.set_outcome(id, Outcome::RolledBack);
        }
        QUEUES
            .iter()
            .try_for_each(|queue| send(&amqp, "", queue, id).map(drop))?;
        if commits {
            answer(amqp.tx_commit()).map(|()| client.confirmed(id))?
        } else {
            answer(amqp.tx_rollback())?
        }
    }
    Some(())
}

pub fn consume(client: &Client, queue: &'static str) -> Option<()> {
    take(client, &connect(client)?, queue, 32, number_in)
}

pub fn join_crowd(client: &Client, queue: &crowd::Queue) -> Option<()> {
    let amqp = connect(client)?;
    if let Some(lifetime) = queue.lifetime {
        let options = match lifetime {
            Lifetime::AutoDelete => QueueDeclareOptions {
                auto_delete: true,
                ..QueueDeclareOptions::durable()
            },
            Lifetime::Exclusive => QueueDeclareOptions {
                exclusive: true,
                ..Default::default()
            },
        };
        answer(amqp.queue_declare(
            queue.name.into(),
            options,
            field_table(json!({ "x-delivery-limit": -1 })),
        ))?;
    }
    take(client, &amqp, queue.name, crowd::PREFETCH, number_in)
}

/// A body is a number, bare or as a JSON string, and perhaps padding.
fn number_in(body: &[u8]) -> u64 {
    let text = str::from_utf8(body).unwrap().trim_start_matches('"');
    text.split([' ', '"']).next().unwrap().parse().unwrap()
}

/// `identify` gives the number that a body carries.
pub fn take(
    client: &Client,
    amqp: &Amqp,
    queue: &'static str,
    prefetch: u16,
    identify: impl Fn(&[u8]) -> u64,
) -> Option<()> {
    let set_prefetch = || answer(amqp.basic_qos(prefetch, Default::default()));
    set_prefetch()?;
    let mut deliveries = answer(amqp.try_consume(queue, Default::default(), json!({})))?;
    client.subscribed(queue);
    client.note_connected();
    while !client.must_stop.load(SeqCst) {
        let Some(next) = deliveries.upcoming().within(IDLE_CHECK) else {
            continue;
        };
        let Some(delivery) = next.ok()? else {
            // The deliveries also end with their channel, which is no cancellation.
            set_prefetch()?;
            client.cancelled(queue, set_prefetch);
            return None;
        };
        client.saw(
            queue,
            identify(&delivery.data),
            Some(delivery.redelivered),
            None,
        );
        answer(delivery.ack(Default::default()))?;
    }
    answer(amqp.connection.close(200, "the round has ended".into()))
}
