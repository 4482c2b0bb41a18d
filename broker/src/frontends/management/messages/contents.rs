//! Who may see a message's contents, and the form in which they are shown.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::{Message, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::admin::{Browser, Masking, MessageTools, Viewer};
use crate::frontends::management::caller::{Caller, Named};
use crate::frontends::web::ApiError;
use crate::session::auth::Access;

pub const MAX_PAYLOAD_BYTES: usize = 256 << 10;
pub const MAX_READ_BYTES: usize = 4 << 20;

/// With `destroys`, the caller must also be allowed to consume, as for a purge.
pub fn open(
    caller: &Caller,
    tools: &Arc<MessageTools>,
    named: &Named,
    destroys: bool,
) -> Result<(Browser, Viewer), ApiError> {
    let browser = tools.browser(caller.queue(named)?);
    let login = &caller.login;
    let Named { vhost, name } = named;
    let (may_read, _) = login.content_rights(&caller.cluster.catalog(), &browser.queue);
    if !may_read {
        let user = &login.name;
        let cause = format!("user {user:?} lacks the right messages.read on queue {name:?}");
        return Err(ApiError::Forbidden(cause));
    } else if destroys {
        caller.client(vhost)?.check(Access::Read, name)?;
    }
    let viewer = Viewer::new(&browser, login);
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
    /// Masks first, since a body that is cut is no longer JSON.
    pub fn of(
        viewer: &mut Viewer,
        message: &Message,
        failures: u32,
        expires_at: Option<Timestamp>,
        form: Form,
    ) -> Self {
        let (contents, masking) = viewer.view(message);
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
            routing_key: message.routing_key().to_owned(),
            published_at: message.created_at().to_string(),
            truncated: contents.body.len() > form.max_bytes,
            properties: contents.properties,
            payload,
            payload_encoding,
            payload_bytes: message.body().len(),
            failures,
            expires_at: expires_at.map(|time| time.to_string()),
            masking,
        }
    }
}
