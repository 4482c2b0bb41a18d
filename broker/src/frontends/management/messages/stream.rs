//! Reads a stream, which its other readers do not notice.

use std::time::Duration;

use postern_protocol::http::GoDuration;
use postern_protocol::{StreamStart, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::answer::HeldAnswer;
use super::{Form, MAX_PAYLOAD_BYTES, MAX_READ_BYTES, Shown};
use crate::admin::{MessageTools, Shelf};
use crate::frontends::management::caller::{Manager, Named};
use crate::frontends::web::{Answer, ApiError, Path, Query, Route, limit_up_to};
use postern_queue::{Listed, Location, PageSize, Seq};
use std::sync::Arc;

/// How long a read from the end waits for a first message, and how often it looks.
const WAIT_AT_THE_END: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues/{vhost}/{name}/stream", "Read a stream", read)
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
        let given = [
            (Start::Offset, self.offset.is_some()),
            (Start::Timestamp, self.timestamp.is_some()),
            (Start::Relative, self.ago.is_some()),
        ];
        let start = self.start.or(given
            .into_iter()
            .find_map(|(start, is_given)| is_given.then_some(start)));
        match start.unwrap_or(Start::First) {
            Start::First => Ok(StreamStart::Offset(0)),
            Start::Next => Ok(StreamStart::Next),
            Start::Last => Ok(StreamStart::Last),
            Start::Offset => (self
                .offset
                .filter(|offset| *offset < i64::MAX as u64)
                .map(StreamStart::Offset))
            .ok_or("offset must be given, as a whole number below 2^63"),
            Start::Timestamp => (self
                .timestamp
                .as_deref()
                .and_then(Timestamp::parse)
                .map(StreamStart::Time))
            .ok_or("timestamp must be a time such as 2026-01-31T12:00:00Z"),
            Start::Relative => (self.ago.map(|ago| StreamStart::Time(now.minus(ago.0))))
                .ok_or("ago must be given, such as 5m"),
        }
    }
}

async fn read(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(named): Path<Named>,
    Query(wanted): Query<Wanted>,
) -> Answer {
    let (browser, mut viewer) = caller.open_contents(&tools, &named, false)?;
    if !browser.queue.options.is_stream() {
        return Err(ApiError::BadRequest(format!(
            "queue {:?} is no stream; browse it instead",
            named.name
        )));
    }
    let limit = limit_up_to(1000, "limit", wanted.limit.unwrap_or(50))? as usize;
    let next_offset = browser
        .offset_of(
            wanted
                .start(caller.sessions.clock.now())
                .map_err(ApiError::bad)?,
        )
        .await?;
    let mut page = Page {
        messages: Vec::new(),
        next_offset,
        ended_early: None,
    };
    let (mut bytes, wait_until) = (
        0,
        (wanted.start == Some(Start::Next)).then(|| Instant::now() + WAIT_AT_THE_END),
    );
    while page.messages.len() < limit && page.ended_early.is_none() {
        let size = PageSize {
            count: limit - page.messages.len(),
            bytes: MAX_READ_BYTES,
        };
        let rows = browser
            .page(
                Shelf::Ready,
                page.next_offset.checked_sub(1).map(Location::Queued),
                size,
            )
            .await?;
        if rows.is_empty()
            && page.messages.is_empty()
            && wait_until.is_some_and(|until| Instant::now() < until)
        {
            sleep(LOOK_INTERVAL).await;
        } else if rows.is_empty() {
            break;
        }
        for Listed {
            location,
            appended_at,
            message,
            ..
        } in rows
        {
            let Location::Queued(offset) = location else {
                continue;
            };
            if bytes >= MAX_READ_BYTES {
                page.ended_early = Some("the read has reached 4 MiB");
                break;
            }
            bytes += message.properties().len() + message.body().len().min(MAX_PAYLOAD_BYTES);
            let message = Shown::of(&mut viewer, &message, (0, None), Form::default());
            page.messages.push(Appended {
                message,
                offset,
                appended_at: appended_at.unwrap_or_default().to_string(),
            });
            page.next_offset = offset + 1;
        }
    }
    let answer = HeldAnswer::new(&tools.queues.memory, page)?;
    viewer.finish(&caller.auditor, "stream read").await?;
    answer.send()
}
