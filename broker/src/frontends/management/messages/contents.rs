//! Who may see a message's contents, and the form in which they are shown.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::death::LastDeath;
use postern_protocol::{Message, Timestamp};
use postern_queue::{Listed, Location};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::position::position;
use crate::admin::{Browser, Masking, MessageTools, View, Viewer};
use crate::frontends::management::caller::{Caller, Named};
use crate::frontends::web::ApiError;
use crate::session::auth::ContentRight;

pub const MAX_PAYLOAD_BYTES: usize = 256 << 10;
pub const MAX_READ_BYTES: usize = 4 << 20;

/// `unmask` says whether to show real values to a caller who may see them.
pub fn open(
    caller: &Caller,
    tools: &Arc<MessageTools>,
    named: &Named,
    needed: ContentRight,
    unmask: bool,
) -> Result<(Browser, Viewer), ApiError> {
    let browser = tools.browser(caller.queue(named)?);
    let right = caller.check_content_right(needed, &browser.queue)?;
    let viewer = browser.viewer(unmask && right == ContentRight::ReadUnmasked);
    Ok((browser, viewer))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Message")]
pub struct Shown {
    id: String,
    exchange: String,
    routing_key: String,
    published_at: String,
    /// Only those that its publisher set, with the headers among them.
    properties: Map<String, Value>,
    payload: String,
    /// `string` or `base64`.
    payload_encoding: &'static str,
    /// Of the stored body.
    payload_bytes: usize,
    truncated: bool,
    failures: u32,
    expires_at: Option<String>,
    masking: Option<Masking>,
    /// Where it last died. A replay returns it to that queue, with that exchange and routing key.
    death: Option<LastDeath>,
}

#[derive(Serialize, JsonSchema)]
pub struct Browsed {
    #[serde(flatten)]
    message: Shown,
    position: String,
    due_at: Option<String>,
    dead_reason: Option<String>,
}

impl Browsed {
    pub fn of(view: View, listed: Listed) -> Self {
        Self {
            message: Shown::of(
                view,
                &listed.message,
                listed.failures,
                listed.expires_at,
                Form::default(),
            ),
            position: position(listed.location),
            due_at: match listed.location {
                Location::Delayed((time, _)) => Some(time.to_string()),
                _ => None,
            },
            dead_reason: listed.dead_reason,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Form {
    pub max_bytes: usize,
    pub always_base64: bool,
}

impl Default for Form {
    fn default() -> Self {
        Self {
            max_bytes: MAX_PAYLOAD_BYTES,
            always_base64: false,
        }
    }
}

impl Shown {
    /// The view is masked first, since a body that is cut is no longer JSON.
    pub fn of(
        View { contents, masking }: View,
        message: &Message,
        failures: u32,
        expires_at: Option<Timestamp>,
        form: Form,
    ) -> Self {
        let body = &contents.body;
        let (payload, payload_encoding) = match str::from_utf8(body) {
            Ok(text) if !form.always_base64 => {
                let end = text.floor_char_boundary(form.max_bytes);
                (text[..end].to_owned(), "string")
            }
            _ => {
                let end = body.len().min(form.max_bytes);
                (BASE64_STANDARD.encode(&body[..end]), "base64")
            }
        };
        Self {
            id: message.id().to_string(),
            exchange: message.exchange().to_owned(),
            routing_key: contents.routing_key,
            published_at: message.created_at().to_string(),
            truncated: contents.body.len() > form.max_bytes,
            properties: contents.properties,
            payload,
            payload_encoding,
            payload_bytes: message.body().len(),
            failures,
            expires_at: expires_at.map(|time| time.to_string()),
            masking,
            death: contents.death,
        }
    }
}
