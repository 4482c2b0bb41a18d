//! A client of the native protocol that shares no code with the broker.

use async_trait::async_trait;
use bytes::BytesMut;
use serde_json::{Value, json};

use super::wire::{Delivery, Event, Outgoing, Terms, Verdict, Wire, read_frame};
use crate::machine::Machine;
use crate::node::Input;
use crate::socket::{CLIENTS, Socket};
use crate::world::World;

pub struct Native {
    socket: Socket,
    input: BytesMut,
}

impl Native {
    pub async fn connect(world: &World, machine: &Machine) -> Option<Self> {
        let [socket, far] = world.network.open([CLIENTS, machine.id]);
        machine.send(Input::Native(far))?;
        let mut native = Self {
            socket,
            input: BytesMut::new(),
        };
        native
            .call("CONNECT", json!({ "clientName": "simulated" }))
            .await?;
        native
            .call("AUTH", json!({ "username": "guest", "password": "guest" }))
            .await?;
        Some(native)
    }

    fn send(&self, command: &str, payload: impl std::fmt::Display) -> Option<()> {
        let frame = format!(
            r#"{{"version":1,"type":"COMMAND","command":"{command}","requestId":"1","payload":{payload}}}"#
        );
        self.socket
            .send(&[&(frame.len() as u32).to_be_bytes(), frame.as_bytes()].concat())
            .ok()
    }

    /// No other request may be unanswered.
    pub async fn call(&mut self, command: &str, payload: Value) -> Option<Value> {
        self.send(command, payload)?;
        match self.next().await? {
            Event::Done(payload) => Some(payload),
            _ => None,
        }
    }
}

#[async_trait(?Send)]
impl Wire for Native {
    fn publish(&mut self, message: Outgoing<'_>) -> Option<()> {
        let Outgoing { exchange, key, .. } = message;
        let options = [
            message
                .priority
                .map(|priority| format!(r#","priority":{priority}"#)),
            message
                .delay_millis
                .map(|millis| format!(r#","delayMs":{millis}"#)),
            message
                .deduplicates
                .then(|| format!(r#","idempotencyKey":"{}""#, message.number)),
            message
                .is_broadcast
                .then(|| r#","broadcast":true"#.to_owned()),
        ];
        let options = String::from_iter(options.into_iter().flatten());
        let body = message.body();
        self.send(
            "PUBLISH",
            format_args!(
                r#"{{"exchangeName":"{exchange}","routingKey":"{key}","message":{body}{options}}}"#
            ),
        )
    }

    async fn consume(&mut self, queue: &str, terms: Terms) -> Option<()> {
        let mut request = json!({ "queueName": queue, "prefetch": terms.prefetch, "receipts": terms.wants_receipts });
        if let Some(offset) = terms.offset {
            request["offset"] = offset.into();
        }
        self.call("CONSUME", request).await.map(drop)
    }

    fn settle(&mut self, tag: &Value, verdict: Verdict) -> Option<bool> {
        let command = if verdict == Verdict::Ack {
            "ACK"
        } else {
            "NACK"
        };
        self.send(command, format_args!(r#"{{"deliveryTag":{tag}}}"#))
            .map(|()| true)
    }

    async fn next(&mut self) -> Option<Event> {
        let length = |input: &[u8]| Some(4 + u32::from_be_bytes(*input.first_chunk()?) as usize);
        let frame = read_frame(&mut self.socket, &mut self.input, length).await?;
        let mut frame: Value = serde_json::from_slice(&frame[4..]).expect("a frame is JSON");
        let mut payload = frame["payload"].take();
        Some(match frame["event"].as_str() {
            Some("MESSAGE_DELIVERED") => Event::Delivery(Delivery {
                count: payload["deliveryCount"].as_u64().map(|count| count as u32),
                offset: payload["offset"].as_u64(),
                fields: payload.clone(),
                ..Delivery::of(
                    payload["deliveryTag"].take(),
                    payload["body"].as_str()?,
                    payload["redelivered"] == true,
                )
            }),
            Some("CONSUMER_CANCELLED") => Event::Cancelled,
            None if frame["success"] == true => Event::Done(payload),
            None if frame["error"]["code"] == "ERR_QUEUE_FULL" => Event::Full,
            _ => {
                tracing::debug!(%frame, %payload, "a client's connection ends");
                return None;
            }
        })
    }
}
