use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::{BATCH, Client, FAN_OUT, PAUSE, SILENCE_LIMIT};
use crate::amqp::{Amqp, Wait, plain, text};
use crate::faults::history::MessageId;

fn answer<T>(call: impl Wait<T>) -> Option<T> {
    call.within(SILENCE_LIMIT)?.ok()
}

fn connect(client: &Client) -> Option<Amqp> {
    answer(Amqp::log_in(&client.addresses(0)[1], "guest", "guest"))
}

fn send(amqp: &Amqp, exchange: &str, key: &str, id: MessageId) -> Option<lapin::PublisherConfirm> {
    // Some are large enough to be stored in parts.
    let body = format!("{:<1$}", id.body(), if id.number.is_multiple_of(7) { 20_000 } else { 0 });
    answer(amqp.basic_publish(exchange.into(), key.into(), Default::default(), body.as_bytes(), plain()))
}

pub fn publish(client: &Client) -> Option<()> {
    let amqp = connect(client)?;
    answer(amqp.confirm_select(Default::default()))?;
    for first in client.batches() {
        let ids = (first..first + BATCH).map(|number| client.sending(number, FAN_OUT));
        for (id, confirm) in
            ids.map(|id| Some((id, send(&amqp, "fan", "", id)?))).collect::<Option<Vec<_>>>()?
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
            client.rolled_back(id);
        }
        QUEUES.iter().try_for_each(|queue| send(&amqp, "", queue, id).map(drop))?;
        if commits {
            answer(amqp.tx_commit()).map(|()| client.confirmed(id))?
        } else {
            answer(amqp.tx_rollback())?
        }
    }
    Some(())
}

pub fn consume(client: &Client, queue: &'static str) -> Option<()> {
    let amqp = connect(client)?;
    answer(amqp.basic_qos(32, Default::default()))?;
    let mut deliveries = answer(amqp.try_consume(queue, Default::default(), json!({})))?;
    while !client.must_stop.load(SeqCst) {
        let Some(next) = deliveries.upcoming().within(5 * PAUSE) else { continue };
        let delivery = next.ok()??;
        client.saw(queue, text(&delivery).trim_end().parse().unwrap(), Some(delivery.redelivered), None);
        answer(delivery.ack(Default::default()))?;
    }
    Some(())
}
