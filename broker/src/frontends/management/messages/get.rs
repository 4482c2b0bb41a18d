//! RabbitMQ's `get`, which takes deliveries as a consumer would.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::{Form, Shown};
use crate::admin::MessageTools;
use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::web::{Answer, Json, PATIENCE, Path, Route, limit_up_to};
use crate::session::PollTerms;
use crate::session::auth::Access;
use postern_queue::{SurveyRequest, Verdict};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    let route = Route::post(
        "/api/queues/{vhost}/{name}/get",
        "Read messages, which touches the queue in every mode",
        get,
    );
    vec![route.answers::<Vec<Taken>>(200, "Each has been settled as ackmode says")]
}

#[derive(Deserialize, JsonSchema)]
struct Request {
    /// 1 by default, and at most 1,000. A read also ends at 4 MiB.
    count: Option<u32>,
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
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(named): Path<Named>,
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
    let (browser, mut viewer) = caller.open_contents(&tools, &named, destruction.is_some())?;
    let (browser, limit) = (
        browser.unless_stream("get")?,
        limit_up_to(1000, "count", request.count.unwrap_or(1))?,
    );
    let has_limit = caller
        .cluster
        .catalog()
        .arguments_of(&browser.queue)
        .delivery_limit()
        .is_some();
    let may_expel =
        (verdict == Verdict::Requeue && has_limit).then_some("use a delivery attempt of");
    if let Some(what) = destruction.or(may_expel) {
        caller
            .auditor
            .record(
                "read.destructive",
                &named.vhost,
                &named.name,
                format!("{what} up to {limit}"),
            )
            .await?;
    }
    let polled = caller
        .sessions
        .poller
        .poll(
            browser.queue.clone(),
            PollTerms {
                limit,
                visibility: Some(2 * PATIENCE),
                patience: Duration::ZERO,
            },
        )
        .await?;
    let left = browser.survey(SurveyRequest::default()).await?.ready;
    let (deliveries, memory) = polled.load().await;
    let form = Form {
        max_bytes: request.truncate.map_or(usize::MAX, |bytes| bytes as usize),
        always_base64: request.encoding == Encoding::Base64,
    };
    let taken = deliveries
        .iter()
        .zip((0..deliveries.len() as u64).rev())
        .map(|(delivery, behind)| Taken {
            message: Shown::of(
                &mut viewer,
                &delivery.message,
                (delivery.count - 1, delivery.expires_at),
                form,
            ),
            redelivered: delivery.redelivered,
            message_count: left + behind,
        });
    // If this fails, the messages go back untouched.
    let answer = HeldAnswer::new(&tools.queues.memory, taken.collect::<Vec<_>>())?;
    drop((deliveries, memory));
    viewer.finish(&caller.auditor, "get").await?;
    polled.settle(verdict).await?;
    answer.send()
}
