//! What operators do with single messages: publish, browse, read, and read a stream.

mod answer;
mod browse;
mod get;
mod publish;
mod stream;

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::{Message, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::caller::{Caller, Named};
use crate::admin::{Browser, MessageTools};
use crate::frontends::web::{ApiError, Masking, Route, Viewer};
use crate::session::auth::Access;
use std::sync::Arc;

const MAX_PAYLOAD_BYTES: usize = 256 << 10;
const MAX_READ_BYTES: usize = 4 << 20;

pub fn routes() -> Vec<Route> {
    [publish::routes, browse::routes, get::routes, stream::routes]
        .into_iter()
        .flat_map(|routes| routes())
        .collect()
}

impl Caller {
    /// With `destroys`, the caller must also be allowed to consume, as for a purge.
    fn open_contents(
        &self,
        tools: &Arc<MessageTools>,
        named: &Named,
        destroys: bool,
    ) -> Result<(Browser, Viewer), ApiError> {
        let browser = Browser {
            tools: tools.clone(),
            queue: self.queue(named)?,
        };
        if !self
            .login
            .content_rights(&self.cluster.catalog(), &browser.queue)
            .0
        {
            let (user, queue) = (&self.login.name, &named.name);
            return Err(ApiError::Forbidden(format!(
                "user {user:?} lacks the right messages.read on queue {queue:?}"
            )));
        } else if destroys {
            self.client(&named.vhost)?
                .check(Access::Read, &named.name)?;
        }
        let viewer = Viewer::new(&browser, &self.login);
        Ok((browser, viewer))
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Message")]
struct Shown {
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
struct Form {
    max_bytes: usize,
    always_base64: bool,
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
    fn of(
        viewer: &mut Viewer,
        message: &Message,
        (failures, expires_at): (u32, Option<Timestamp>),
        form: Form,
    ) -> Self {
        let (contents, masking) = viewer.view(message);
        let (payload, payload_encoding) = match str::from_utf8(&contents.body) {
            Ok(text) if !form.always_base64 => (
                text[..text.floor_char_boundary(form.max_bytes)].to_owned(),
                "string",
            ),
            _ => (
                BASE64_STANDARD.encode(
                    contents
                        .body
                        .get(..form.max_bytes)
                        .unwrap_or(&contents.body),
                ),
                "base64",
            ),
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
