//! Takes in the messages that `postern migrate` has read from another broker's queue.

use bytes::Bytes;
use postern_catalog::{Command, ConnectionId};
use postern_protocol::amqp::content::Published;
use postern_protocol::amqp::{Failure, Properties};
use postern_protocol::{DeduplicationKey, LARGEST_BODY_BYTES, Message};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::frontends::management::caller::{Administrator, Named};
use crate::frontends::web::{Answer, ApiError, Body, Route, ok};
use crate::session::Client;
use crate::session::auth::Login;

/// A batch ends with the message that fills it, which may be of the largest size.
const MAX_BATCH_BYTES: usize = LARGEST_BODY_BYTES + (16 << 20);
const MAX_BATCH_MESSAGES: usize = 10_000;

pub fn routes() -> Vec<Route> {
    let route = Route::post("/api/queues/{vhost}/{name}/import", import)
        .summary("Import another broker's messages into a queue, with their exchanges and routing keys, for `postern migrate`");
    vec![route.answers::<ImportReport>(200, "What has been committed")]
}

/// The body is a list of these, in MessagePack.
#[derive(Serialize, Deserialize)]
pub struct ImportedMessage {
    pub exchange: String,
    pub routing_key: String,
    /// As in an AMQP content header.
    pub properties: Bytes,
    pub body: Bytes,
    pub redelivered: bool,
    /// In the stream that it comes from.
    pub offset: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    /// For each message, in order. Those beyond its end are not stored either.
    pub stored: Vec<bool>,
    /// Why the first that is not stored was refused.
    pub refusal: Option<String>,
}

impl ImportedMessage {
    fn message(&self, client: &Client) -> Result<Message, Failure> {
        let published = Published {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            properties: Properties::parse(&self.properties)?,
            body: &self.body,
        };
        // A stream would keep a repeat for good.
        let key = self.offset.map(|offset| {
            DeduplicationKey::new(format!("imported offset {offset}").as_bytes(), true)
        });
        let message =
            published.into_imported_message(client.new_message_id(), client.now(), key)?;
        Ok(if self.redelivered {
            message.as_second_copy()
        } else {
            message
        })
    }
}

async fn import(caller: Administrator, named: Named, Body(body): Body<MAX_BATCH_BYTES>) -> Answer {
    let queue = caller.queue(&named)?;
    let batch: Vec<ImportedMessage> = match body.is_empty() {
        true => Vec::new(),
        false => rmp_serde::from_slice(&body)
            .map_err(|_| ApiError::bad("the body must be a list of messages in MessagePack"))?,
    };
    drop(body);
    if batch.len() > MAX_BATCH_MESSAGES
        || batch
            .iter()
            .any(|each| each.exchange.len().max(each.routing_key.len()) > 255)
    {
        return Err(ApiError::bad(format!(
            "a batch may have {MAX_BATCH_MESSAGES} messages, whose exchanges and routing keys take at most 255 bytes"
        )));
    }
    // An administrator imports into every vhost, as with definitions.
    let connection = ConnectionId::none_at(caller.cluster.node());
    let mut client = Client::enter(
        caller.sessions.clone(),
        connection,
        Login::operator(),
        &queue.vhost,
    )?;
    let offsets: Vec<_> = batch.iter().map(|each| each.offset).collect();
    let mut unreadable = None;
    let messages = batch.into_iter().map_while(|each| {
        each.message(&client)
            .map_err(|failure| unreadable = Some(failure.to_string()))
            .ok()
    });
    let messages = messages.collect();
    let outcomes = client.import(&queue, messages).await?;
    let count = outcomes
        .iter()
        .take_while(|outcome| outcome.is_ok())
        .count();
    if let Some(offset) = offsets.into_iter().take(count).flatten().last() {
        caller
            .cluster
            .propose(Command::NoteImportedOffset(queue.id, offset))
            .await?;
    }
    let refusal = outcomes
        .iter()
        .find_map(|outcome| Some(outcome.as_ref().err()?.to_string()));
    ok(ImportReport {
        stored: outcomes.iter().map(Result::is_ok).collect(),
        refusal: refusal.or(unreadable),
    })
}
