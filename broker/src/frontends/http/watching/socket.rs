//! `GET /ws`: TinyMQ's commands over a WebSocket.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::iter::once;
use std::pin::pin;
use std::sync::Arc;

use actix_http::ws::{CloseCode, CloseReason, Message, handshake};
use actix_web::body::BodyStream;
use actix_web::{HttpResponse, web};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use postern_protocol::http::{BodyFilter, PublishQuery, Topic, TopicPattern};
use postern_protocol::lenient;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::frames::{FrameReader, Received, encoded, text_header};
use super::lifetime::{send_heartbeats, until_ended};
use super::output::{Gone, Output};
use super::wording;
use crate::admin::{Event, MessageTools, Watch};
use crate::frontends::http::caller::{Caller, Watcher, named};
use crate::frontends::http::publish::store_in_topic;
use crate::frontends::web::{Answer, ApiError, Extract, Gate, Incoming, PATIENCE, within};

const MAX_SUBSCRIPTIONS: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Command {
    action: String,
    topic: String,
    payload: String,
    filter_key: Option<String>,
    filter_val: Option<String>,
    offset: Option<serde_json::Value>,
}

/// The answer that begins the WebSocket, and what the client sends after it.
pub struct Upgrade(actix_http::ResponseBuilder, web::Payload);

impl Extract for Upgrade {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let refused =
            |error| ApiError::BadRequest(format!("this route takes a WebSocket: {error}"));
        let answer = handshake(incoming.request.head()).map_err(refused)?;
        Ok(Self(answer, incoming.take_payload()?))
    }
}

pub async fn open(
    Watcher(caller): Watcher,
    (gate, tools): (Arc<Gate>, Arc<MessageTools>),
    Upgrade(mut answer, payload): Upgrade,
) -> Answer {
    let (output, body) = Output::new(gate.body_timeout, tools.queues.memory.clone());
    let socket = Socket {
        caller,
        tools,
        output,
        subscriptions: RefCell::default(),
    };
    actix_rt::spawn(socket.serve(gate, payload));
    Ok(HttpResponse::from(answer.body(BodyStream::new(body))).map_into_boxed_body())
}

struct Socket {
    caller: Caller,
    tools: Arc<MessageTools>,
    output: Output,
    subscriptions: RefCell<BTreeMap<TopicPattern, CancellationToken>>,
}

struct Subscription {
    watch: Watch,
    pattern: TopicPattern,
    cancelled: CancellationToken,
}

impl Socket {
    async fn serve(self, gate: Arc<Gate>, payload: web::Payload) {
        let (subscribed, mut new) = mpsc::unbounded_channel();
        let closing = async {
            let reason = tokio::select! {
                reason = self.take_commands(FrameReader::new(gate.clone(), payload), subscribed) => reason?,
                error = until_ended(&gate, self.caller.client.clone()) => {
                    let is_passing = matches!(error, ApiError::Unavailable(_));
                    (if is_passing { CloseCode::Away } else { CloseCode::Policy }, error.to_string()).into()
                }
            };
            self.output
                .send([encoded(Message::Close(Some(reason)))], None)
                .await
        };
        let relaying = async {
            let mut relays = FuturesUnordered::new();
            loop {
                tokio::select! {
                    Some(subscription) = new.recv() => relays.push(self.relay(subscription)),
                    Some(relayed) = relays.next() => if let Err(gone) = relayed {
                        return gone;
                    },
                    else => std::future::pending().await,
                }
            }
        };
        let ping = encoded(Message::Ping(Bytes::new()));
        tokio::select! {
            _ = closing => {}
            Gone = relaying => {}
            Gone = send_heartbeats(&self.output, &ping) => {}
        }
    }

    /// One at a time, so that the answers come in order.
    async fn take_commands(
        &self,
        mut frames: FrameReader,
        subscribed: mpsc::UnboundedSender<Subscription>,
    ) -> Result<CloseReason, Gone> {
        let mut caller = self.caller.clone();
        loop {
            match frames.next().await {
                Err(reason) => return Ok(reason),
                Ok(Received::Ping(data)) => {
                    self.output
                        .send([encoded(Message::Pong(data))], None)
                        .await?
                }
                Ok(Received::Command(json, _memory)) => {
                    let done = within(PATIENCE, self.carry_out(&mut caller, json))
                        .await
                        .flatten();
                    let (answer, subscription) =
                        done.unwrap_or_else(|error| (wording::failure(&error, None), None));
                    self.say(answer).await?;
                    if let Some(subscription) = subscription {
                        _ = subscribed.send(subscription);
                    }
                }
            }
        }
    }

    async fn carry_out(
        &self,
        caller: &mut Caller,
        json: Bytes,
    ) -> Result<(String, Option<Subscription>), ApiError> {
        let command: Command = lenient::from_json(&json)?;
        drop(json);
        caller.client.check_login()?;
        let topic = command.topic.clone();
        let (status, subscription) = match command.action.as_str() {
            "ping" => return Ok((r#"{"status":"pong"}"#.into(), None)),
            "publish" => ("published", publish(caller, command).await.map(|()| None)?),
            "subscribe" => ("subscribed", Some(self.subscribe(caller, command).await?)),
            "unsubscribe" => {
                let known = self
                    .subscriptions
                    .borrow_mut()
                    .remove(&named::<TopicPattern>(command.topic)?);
                known
                    .ok_or_else(|| ApiError::bad("not subscribed to this topic"))?
                    .cancel();
                ("unsubscribed", None)
            }
            _ => {
                return Err(ApiError::bad(
                    "unknown action; use subscribe, unsubscribe, publish or ping",
                ));
            }
        };
        Ok((wording::status(status, &topic), subscription))
    }

    async fn subscribe(&self, caller: &Caller, command: Command) -> Result<Subscription, ApiError> {
        let pattern: TopicPattern = named(command.topic)?;
        if self.subscriptions.borrow().contains_key(&pattern) {
            return Err(ApiError::bad("already subscribed to this topic"));
        } else if self.subscriptions.borrow().len() >= MAX_SUBSCRIPTIONS {
            return Err(ApiError::BadRequest(format!(
                "a WebSocket may have at most {MAX_SUBSCRIPTIONS} subscriptions"
            )));
        }
        let filter = BodyFilter {
            filter_key: command.filter_key,
            filter_val: command.filter_val,
        };
        let interest = wording::interest(
            pattern.clone(),
            &filter,
            command.offset.map(Into::into),
            caller.client.now(),
        )?;
        let watch = Watch::open(
            caller.client.clone(),
            caller.auditor.clone(),
            self.tools.clone(),
            interest,
        )
        .await?;
        let cancelled = CancellationToken::new();
        self.subscriptions
            .borrow_mut()
            .insert(pattern.clone(), cancelled.clone());
        Ok(Subscription {
            watch,
            pattern,
            cancelled,
        })
    }

    async fn relay(
        &self,
        Subscription {
            mut watch,
            pattern,
            cancelled,
        }: Subscription,
    ) -> Result<(), Gone> {
        let mut cancelled = pin!(cancelled.cancelled());
        loop {
            let event = tokio::select! {
                biased;
                () = &mut cancelled => return Ok(()),
                event = watch.next() => event,
            };
            match event {
                Ok(Event::Message(seen)) => {
                    let length = wording::message(&seen).map(|piece| piece.len()).sum();
                    let pieces =
                        once(text_header(length)).chain(wording::message(&seen).map(Bytes::from));
                    self.output.send(pieces, seen.memory.as_ref()).await?;
                }
                Ok(Event::Gap) => self.say(wording::status("missed", &pattern)).await?,
                Err(error) => {
                    self.subscriptions.borrow_mut().remove(&pattern);
                    return self
                        .say(wording::failure(&error.into(), Some(&pattern)))
                        .await;
                }
            }
        }
    }

    async fn say(&self, json: String) -> Result<(), Gone> {
        self.output
            .send([encoded(Message::Text(json.into()))], None)
            .await
    }
}

async fn publish(
    caller: &mut Caller,
    Command { topic, payload, .. }: Command,
) -> Result<(), ApiError> {
    let topic: Topic = named(topic)?;
    let stamp = (caller.client.new_message_id(), caller.client.now());
    let message =
        PublishQuery::default().message(stamp, &topic, std::iter::empty(), payload.as_bytes())?;
    drop(payload);
    store_in_topic(caller, &topic, message).await.map(drop)
}
