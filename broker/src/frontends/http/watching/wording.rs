//! What both ways of watching ask and say, in JSON.

use postern_protocol::http::{BodyFilter, Standing, TopicPattern, render};
use postern_protocol::{StreamStart, Timestamp, Value};
use serde_json::json;

use crate::admin::{Beginning, Interest, Seen};
use crate::frontends::web::ApiError;

/// `offset` is as `x-stream-offset` is.
pub fn interest(
    pattern: TopicPattern,
    filter: &BodyFilter,
    offset: Option<Value>,
    now: Timestamp,
) -> Result<Interest, ApiError> {
    let start = offset.map(|offset| StreamStart::parse(&offset.unquoted(), now));
    let invalid = |rule| ApiError::BadRequest(format!("offset must be {rule}"));
    Ok(Interest {
        pattern,
        filter: filter.matcher()?,
        beginning: Beginning {
            asked: start.transpose().map_err(invalid)?,
            resumed: None,
        },
    })
}

pub fn status(status: &str, topic: &str) -> String {
    json!({ "status": status, "topic": topic }).to_string()
}

/// With the topic, if it ends only that watch.
pub fn failure(error: &ApiError, topic: Option<&str>) -> String {
    let mut body =
        json!({ "status": "error", "code": error.kind().1, "message": error.to_string() });
    if let Some(topic) = topic {
        body["topic"] = topic.into();
    }
    body.to_string()
}

/// One line, in pieces.
pub fn message(
    Seen {
        topic,
        message,
        offset,
        ..
    }: &Seen,
) -> impl Iterator<Item = String> + use<> {
    let standing = Standing {
        expires_at: message.fixed_expiry(),
        offset: *offset,
        ..Standing::default()
    };
    render(topic.clone(), vec![(message.clone(), standing)], false)
}
