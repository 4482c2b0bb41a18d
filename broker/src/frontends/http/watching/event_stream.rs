//! `GET /stream/{topic}`: server-sent events.

use std::iter::once;
use std::pin::pin;
use std::sync::Arc;

use actix_web::HttpResponse;
use postern_protocol::http::{BodyFilter, TopicPattern};
use schemars::JsonSchema;
use serde::Deserialize;

use super::lifetime::{send_heartbeats, until_ended};
use super::output::{Gone, Output};
use super::wording;
use crate::admin::{Event, MessageTools, Watch};
use crate::frontends::http::caller::{Caller, InPath, Watcher};
use crate::frontends::web::{Answer, ApiError, Extract, Gate, Incoming, Operation, Query};

#[derive(Deserialize, JsonSchema)]
pub struct Start {
    /// Where to begin in a stream: first, last, next, an offset or a time.
    offset: Option<String>,
}

/// The offset after that of the last event which the client has had.
pub struct Resumption(Option<u64>);

impl Extract for Resumption {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let next = |id: &str| u64::try_from(id.parse::<i64>().ok()?.checked_add(1)?).ok();
        let id = incoming.header("last-event-id").filter(|id| !id.is_empty());
        let next = id.map(|id| {
            next(id).ok_or_else(|| ApiError::bad("Last-Event-ID must be the id of an event"))
        });
        next.transpose().map(Self)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.add_header("Last-Event-ID", "A stream goes on after this event");
    }
}

pub async fn open(
    Watcher(Caller {
        client, auditor, ..
    }): Watcher,
    (gate, tools): (Arc<Gate>, Arc<MessageTools>),
    InPath(pattern): InPath<TopicPattern>,
    (Query(filter), Query(Start { offset })): (Query<BodyFilter>, Query<Start>),
    Resumption(next): Resumption,
) -> Answer {
    let offset = offset.map(|text| text.as_str().into());
    let mut interest = wording::interest(pattern.clone(), &filter, offset, client.now())?;
    interest.beginning.resumed = next;
    let (output, body) = Output::new(gate.body_timeout, tools.queues.memory.clone());
    let watch = Watch::open(client.clone(), auditor, tools, interest).await?;
    actix_rt::spawn(async move {
        tokio::select! {
            _ = relay(watch, &pattern, &output, until_ended(&gate, client)) => {}
            Gone = send_heartbeats(&output, b":\n\n") => {}
        }
    });
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        // Or nginx would hold events back.
        .insert_header(("X-Accel-Buffering", "no"))
        .streaming(body))
}

/// Only messages, and the first event, have no name. So a page's `onmessage` gets what it would from TinyMQ.
async fn relay(
    mut watch: Watch,
    pattern: &str,
    output: &Output,
    ended: impl Future<Output = ApiError>,
) -> Result<(), Gone> {
    let id_line = |id: Option<i64>| id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    // With an id, a client that reconnects before the first message misses none.
    let id = id_line(watch.next_offset().map(|first| first as i64 - 1));
    let connected = wording::status("connected", pattern);
    output
        .send([format!("{id}data: {connected}\n\n")], None)
        .await?;
    let mut ended = pin!(ended);
    let error = loop {
        let event = tokio::select! {
            biased;
            error = &mut ended => break error,
            event = watch.next() => event,
        };
        match event {
            Ok(Event::Message(seen)) => {
                let start = id_line(seen.offset.map(|offset| offset as i64)) + "data: ";
                let pieces = once(start)
                    .chain(wording::message(&seen))
                    .chain(once("\n\n".into()));
                output.send(pieces, seen.memory.as_ref()).await?;
            }
            Ok(Event::Gap) => {
                let missed = wording::status("missed", pattern);
                output
                    .send([format!("event: missed\ndata: {missed}\n\n")], None)
                    .await?;
            }
            Err(error) => break error.into(),
        }
    };
    let failure = wording::failure(&error, None);
    output
        .send([format!("event: closed\ndata: {failure}\n\n")], None)
        .await
}
