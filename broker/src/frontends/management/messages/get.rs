//! RabbitMQ's `get`, which takes deliveries as a consumer would.

use std::sync::Arc;
use std::time::Duration;

use postern_queue::{SurveyRequest, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::contents::{self, Form, Shown};
use crate::admin::{Entry, MessageTools};
use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::web::{Answer, Json, PATIENCE, Route, ok};
use crate::session::PollTerms;
use crate::session::auth::Access;

const MAX_COUNT: u64 = 10_000;

pub fn routes() -> Vec<Route> {
    let route = Route::post("/api/queues/{vhost}/{name}/get", get)
        .summary("Read messages, which touches the queue in every mode");
    vec![route.answers::<Vec<Taken>>(200, "Each has been settled as ackmode says")]
}

#[derive(Deserialize, JsonSchema)]
struct Request {
    /// 1 by default. A read ends at 10,000 messages or 4 MiB, and `message_count` says how many are left.
    count: Option<u64>,
    ackmode: AckMode,
    #[serde(default)]
    encoding: Encoding,
    /// Cuts each payload at this many bytes.
    truncate: Option<u32>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AckMode {
    AckRequeueTrue,
    RejectRequeueTrue,
    AckRequeueFalse,
    RejectRequeueFalse,
}

#[derive(Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    Auto,
    Base64,
}

#[derive(Serialize, JsonSchema)]
struct Taken {
    #[serde(flatten)]
    message: Shown,
    redelivered: bool,
    /// How many were ready behind it.
    message_count: u64,
}

async fn get(
    caller: Manager,
    tools: Arc<MessageTools>,
    named: Named,
    Json(request): Json<Request>,
) -> Answer {
    let may_consume = caller
        .client(&named.vhost)
        .is_ok_and(|mut client| client.check(Access::Read, &named.name).is_ok());
    let (verdict, destruction) = match request.ackmode {
        // A counted failure can be the one that expels the message.
        AckMode::AckRequeueTrue | AckMode::RejectRequeueTrue if !may_consume => {
            (Verdict::Release, None)
        }
        AckMode::AckRequeueTrue | AckMode::RejectRequeueTrue => (Verdict::Requeue, None),
        AckMode::AckRequeueFalse => (Verdict::Ack, Some("remove")),
        AckMode::RejectRequeueFalse => (Verdict::Reject, Some("dead-letter")),
    };
    let (browser, mut viewer) = contents::open(&caller, &tools, &named, destruction.is_some())?;
    let browser = browser.unless_stream("get")?;
    let limit = request.count.unwrap_or(1).min(MAX_COUNT) as u32;
    if limit == 0 {
        return ok([(); 0]);
    }
    let has_limit = {
        let catalog = caller.cluster.catalog();
        catalog
            .arguments_of(&browser.queue)
            .delivery_limit()
            .is_some()
    };
    let may_expel =
        (verdict == Verdict::Requeue && has_limit).then_some("use a delivery attempt of");
    if let Some(what) = destruction.or(may_expel) {
        let detail = format!("{what} up to {limit}");
        let entry = Entry::new("read.destructive", &named.vhost, &named.name).with(detail);
        caller.auditor.record(entry).await?;
    }
    let terms = PollTerms {
        limit,
        visibility: Some(2 * PATIENCE),
        patience: Duration::ZERO,
    };
    let poller = &caller.sessions.poller;
    let polled = poller.poll(browser.queue.clone(), terms).await?;
    let left = browser.survey(SurveyRequest::default()).await?.ready;
    let (deliveries, memory) = polled.load().await;
    let form = Form {
        max_bytes: request.truncate.map_or(usize::MAX, |bytes| bytes as usize),
        always_base64: request.encoding == Encoding::Base64,
    };
    let counted = deliveries.iter().zip((0..deliveries.len() as u64).rev());
    let taken = counted.map(|(each, behind)| {
        let failures = each.count - 1;
        Taken {
            message: Shown::of(&mut viewer, &each.message, failures, each.expires_at, form),
            redelivered: each.redelivered,
            message_count: left + behind,
        }
    });
    // If this fails, the messages go back untouched.
    let answer = HeldAnswer::new(&tools, taken.collect::<Vec<_>>())?;
    drop((deliveries, memory));
    viewer.finish(&caller.auditor, "get").await?;
    polled.settle(verdict).await?;
    answer.send()
}
