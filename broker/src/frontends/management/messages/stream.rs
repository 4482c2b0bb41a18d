//! Reads a stream, which its other readers do not notice.

use std::sync::Arc;
use std::time::Duration;

use postern_protocol::http::GoDuration;
use postern_protocol::{StreamStart, Timestamp};
use postern_queue::{Location, PageSize, Seq};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::answer::HeldAnswer;
use super::contents::{self, Form, MAX_PAYLOAD_BYTES, MAX_READ_BYTES, Shown};
use crate::admin::{MessageState, MessageTools};
use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::management::input::yes;
use crate::frontends::web::{Answer, ApiError, Query, Route, limit_up_to};
use crate::session::auth::ContentRight;

/// How long a read from the end waits for a first message, and how often it looks.
const WAIT_AT_THE_END: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues/{vhost}/{name}/stream", read)
            .summary("Read messages from a stream")
            .answers::<Page>(200, "In the order of their offsets"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// By default, whichever of the next three is given, and otherwise `first`.
    start: Option<Start>,
    offset: Option<u64>,
    /// In RFC 3339.
    timestamp: Option<String>,
    /// For `relative`.
    ago: Option<GoDuration>,
    /// 50 by default, and at most 1,000.
    limit: Option<u32>,
    /// With false, even a caller who may see real values gets the masked ones.
    #[serde(default = "yes")]
    unmask: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Start {
    First,
    Last,
    Next,
    Offset,
    Timestamp,
    Relative,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StreamPage")]
struct Page {
    messages: Vec<Appended>,
    /// Where to resume.
    next_offset: Seq,
    ended_early: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Appended {
    #[serde(flatten)]
    message: Shown,
    offset: Seq,
    appended_at: String,
}

impl Wanted {
    fn start(&self, now: Timestamp) -> Result<StreamStart, &'static str> {
        let given = self
            .start
            .or(self.offset.map(|_| Start::Offset))
            .or(self.timestamp.as_ref().map(|_| Start::Timestamp))
            .or(self.ago.map(|_| Start::Relative));
        match given.unwrap_or(Start::First) {
            Start::First => Ok(StreamStart::Offset(0)),
            Start::Next => Ok(StreamStart::Next),
            Start::Last => Ok(StreamStart::Last),
            Start::Offset => match self.offset {
                Some(offset) if offset < i64::MAX as u64 => Ok(StreamStart::Offset(offset)),
                _ => Err("offset must be given, as a whole number below 2^63"),
            },
            Start::Timestamp => match self.timestamp.as_deref().and_then(Timestamp::parse) {
                Some(time) => Ok(StreamStart::Time(time)),
                None => Err("timestamp must be a time such as 2026-01-31T12:00:00Z"),
            },
            Start::Relative => match self.ago {
                Some(ago) => Ok(StreamStart::Time(now.minus(ago.0))),
                None => Err("ago must be given, such as 5m"),
            },
        }
    }
}

async fn read(
    caller: Manager,
    tools: Arc<MessageTools>,
    named: Named,
    Query(wanted): Query<Wanted>,
) -> Answer {
    let (browser, mut viewer) =
        contents::open(&caller, &tools, &named, ContentRight::Browse, wanted.unmask)?;
    if !browser.queue.options.is_stream() {
        let cause = format!("queue {:?} is not a stream; browse it instead", named.name);
        return Err(ApiError::BadRequest(cause));
    }
    let limit = limit_up_to(1000, "limit", wanted.limit.unwrap_or(50))? as usize;
    let start = wanted.start(caller.sessions.clock.now());
    let next_offset = browser.offset_of(start.map_err(ApiError::bad)?).await?;
    let mut page = Page {
        messages: Vec::new(),
        next_offset,
        ended_early: None,
    };
    let mut bytes = 0;
    let wait_until = (wanted.start == Some(Start::Next)).then(|| Instant::now() + WAIT_AT_THE_END);
    while page.messages.len() < limit && page.ended_early.is_none() {
        let size = PageSize {
            count: limit - page.messages.len(),
            bytes: MAX_READ_BYTES,
        };
        let after = page.next_offset.checked_sub(1).map(Location::Queued);
        let rows = browser.page(MessageState::Ready, after, size).await?;
        if rows.is_empty()
            && page.messages.is_empty()
            && wait_until.is_some_and(|until| Instant::now() < until)
        {
            sleep(LOOK_INTERVAL).await;
        } else if rows.is_empty() {
            break;
        }
        for row in rows {
            let message = row.message;
            let Location::Queued(offset) = row.location else {
                continue;
            };
            if bytes >= MAX_READ_BYTES {
                page.ended_early = Some("the read has reached 4 MiB");
                break;
            }
            bytes += message.properties().len() + message.body().len().min(MAX_PAYLOAD_BYTES);
            let message = Shown::of(viewer.view(&message), &message, 0, None, Form::default());
            page.messages.push(Appended {
                message,
                offset,
                appended_at: row.appended_at.unwrap_or_default().to_string(),
            });
            page.next_offset = offset + 1;
        }
    }
    let answer = HeldAnswer::new(&tools, page)?;
    viewer.finish(&caller.auditor, "stream read").await?;
    answer.send()
}
