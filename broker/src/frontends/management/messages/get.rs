//! RabbitMQ's `get`, which takes deliveries as a consumer would.

use std::sync::Arc;
use std::time::Duration;

use postern_queue::{PageSize, SurveyRequest, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::HeldAnswer;
use super::contents::{self, Form, MAX_READ_BYTES, Shown};
use crate::admin::{Consequence, Effect, Entry, Foresight, MessageState, MessageTools};
use crate::frontends::management::caller::{Caller, Manager, Named};
use crate::frontends::management::input::yes;
use crate::frontends::web::{Answer, ApiError, Json, PATIENCE, Query, Route, ok};
use crate::session::PollTerms;
use crate::session::auth::{Access, ContentRight};

const MAX_COUNT: u64 = 10_000;
const MAX_FORESEEN: u64 = 2000;

pub fn routes() -> Vec<Route> {
    const PATH: &str = "/api/queues/{vhost}/{name}/get";
    vec![
        Route::post(PATH, get)
            .summary("Get messages from a queue, which counts as a delivery in every ackmode")
            .answers::<Vec<Taken>>(200, "Each has been settled as ackmode says"),
        Route::get(PATH, foresee)
            .summary("Preview what getting messages from a queue would do to them")
            .answers::<Forecast>(200, "As of now"),
    ]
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
    /// With false, even a caller who may see real values gets the masked ones.
    #[serde(default = "yes")]
    unmask: bool,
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
    /// What has become of it.
    outcome: Effect,
    outcome_text: String,
    /// It is back in its place.
    is_harmless: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Intention {
    /// 1 by default. Only the first 2,000 are looked at, and no more than 4 MiB.
    count: Option<u64>,
    ackmode: AckMode,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ReadForecast")]
struct Forecast {
    effects: Vec<Foreseen>,
}

#[derive(Serialize, JsonSchema)]
struct Foreseen {
    outcome: Effect,
    messages: u64,
    text: String,
    is_harmless: bool,
}

impl AckMode {
    /// The verdict, and what to call it if it removes the message.
    fn verdict(
        self,
        caller: &Caller,
        Named { vhost, name }: &Named,
    ) -> Result<(Verdict, Option<&'static str>), ApiError> {
        let consuming = caller
            .client(vhost)
            .and_then(|mut client| Ok(client.check(Access::Read, name)?));
        match self {
            // A counted failure can be the one that expels the message.
            Self::AckRequeueTrue | Self::RejectRequeueTrue if consuming.is_err() => {
                Ok((Verdict::Release, None))
            }
            Self::AckRequeueTrue | Self::RejectRequeueTrue => Ok((Verdict::Requeue, None)),
            Self::AckRequeueFalse => consuming.map(|()| (Verdict::Ack, Some("remove"))),
            Self::RejectRequeueFalse => consuming.map(|()| (Verdict::Reject, Some("dead-letter"))),
        }
    }
}

impl Taken {
    fn note(&mut self, consequence: &Consequence) {
        self.outcome = consequence.effect;
        self.outcome_text = consequence.text.clone();
        self.is_harmless = consequence.is_harmless();
    }
}

async fn foresee(
    caller: Manager,
    tools: Arc<MessageTools>,
    named: Named,
    Query(asked): Query<Intention>,
) -> Answer {
    let (browser, _) = contents::open(&caller, &tools, &named, ContentRight::Read, false)?;
    let browser = browser.unless_stream("get")?;
    let (verdict, _) = asked.ackmode.verdict(&caller, &named)?;
    let size = PageSize {
        count: asked.count.unwrap_or(1).min(MAX_FORESEEN) as usize,
        bytes: MAX_READ_BYTES,
    };
    let foresight = Foresight::new(&browser);
    let mut effects = Vec::<Foreseen>::new();
    for listed in browser.page(MessageState::Ready, None, size).await? {
        let consequence = foresight
            .of(verdict, &listed.message, listed.failures)
            .await;
        match effects
            .iter_mut()
            .find(|known| known.text == consequence.text)
        {
            Some(known) => known.messages += 1,
            None => effects.push(Foreseen {
                outcome: consequence.effect,
                messages: 1,
                is_harmless: consequence.is_harmless(),
                text: consequence.text,
            }),
        }
    }
    ok(Forecast { effects })
}

async fn get(
    caller: Manager,
    tools: Arc<MessageTools>,
    named: Named,
    Json(request): Json<Request>,
) -> Answer {
    let (browser, mut viewer) =
        contents::open(&caller, &tools, &named, ContentRight::Read, request.unmask)?;
    let (verdict, destruction) = request.ackmode.verdict(&caller, &named)?;
    let browser = browser.unless_stream("get")?;
    let limit = request.count.unwrap_or(1).min(MAX_COUNT) as u32;
    if limit == 0 {
        return ok([(); 0]);
    }
    let has_limit = caller
        .cluster
        .catalog()
        .arguments_of(&browser.queue)
        .delivery_limit()
        .is_some();
    let may_expel =
        (verdict == Verdict::Requeue && has_limit).then_some("use a delivery attempt of");
    if let Some(what) = destruction.or(may_expel) {
        let entry = Entry::new("read.destructive", &named.vhost, &named.name)
            .with(format!("{what} up to {limit}"));
        caller.auditor.record(entry).await?;
    }
    let terms = PollTerms {
        limit,
        visibility: Some(2 * PATIENCE),
        patience: Duration::ZERO,
    };
    let polled = caller
        .sessions
        .poller
        .poll(browser.queue.clone(), terms)
        .await?;
    let left = browser.survey(SurveyRequest::default()).await?.ready;
    let (deliveries, memory) = polled.load().await;
    let form = Form {
        max_bytes: request.truncate.map_or(usize::MAX, |bytes| bytes as usize),
        always_base64: request.encoding == Encoding::Base64,
    };
    let foresight = Foresight::new(&browser);
    let (mut taken, mut foreseen) = (Vec::new(), Vec::new());
    for (each, behind) in deliveries.iter().zip((0..deliveries.len() as u64).rev()) {
        let failures = each.count - 1;
        let consequence = foresight.of(verdict, &each.message, failures).await;
        taken.push(Taken {
            message: Shown::of(
                viewer.view(&each.message),
                &each.message,
                failures,
                each.expires_at,
                form,
            ),
            redelivered: each.redelivered,
            message_count: left + behind,
            outcome: consequence.effect,
            outcome_text: consequence.text.clone(),
            is_harmless: consequence.is_harmless(),
        });
        foreseen.push((each.seq, consequence));
    }
    // If this fails, the messages go back untouched.
    let answer = HeldAnswer::new(&tools, &taken)?;
    drop((deliveries, memory));
    viewer.finish(&caller.auditor, "get").await?;
    let fates = polled.settle(verdict).await?;
    caller.auditor.count(Some(taken.len() as u64));
    for (shown, (seq, consequence)) in taken.iter_mut().zip(foreseen) {
        if let Some(fate) = fates.get(&seq) {
            shown.note(&consequence.corrected(*fate));
        }
    }
    answer.amended(taken).send()
}
