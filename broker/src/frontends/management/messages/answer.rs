//! Answers that show messages. They count against the node's memory until they have been read.

use std::convert::Infallible;

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use bytes::Bytes;
use postern_memory::{Reservation, SMALL_BYTES};
use serde::Serialize;

use crate::admin::MessageTools;
use crate::frontends::web::Answer;
use crate::session::SessionError;

pub struct HeldAnswer {
    json: Vec<u8>,
    memory: Reservation,
}

impl HeldAnswer {
    pub fn new(tools: &MessageTools, body: impl Serialize) -> Result<Self, SessionError> {
        // Nothing in a shown message can fail to encode.
        let json = serde_json::to_vec(&body).unwrap_or_default();
        let memory = tools.reserve(json.len())?;
        Ok(Self { json, memory })
    }

    /// For a body that has grown a little since, and must now be sent whatever memory there is.
    pub fn amended(self, body: impl Serialize) -> Self {
        Self {
            json: serde_json::to_vec(&body).unwrap_or_default(),
            ..self
        }
    }

    /// In pieces, or the server would copy it all into a buffer of its own.
    pub fn send(self) -> Answer {
        let mut response = HttpResponse::Ok();
        response.content_type(ContentType::json());
        if self.json.len() <= SMALL_BYTES {
            return Ok(response.body(self.json));
        }
        let Self { json, memory } = self;
        let json = Bytes::from(json);
        let length = json.len();
        let pieces = (0..length).step_by(SMALL_BYTES).map(move |start| {
            let _held = &memory;
            Ok::<_, Infallible>(json.slice(start..length.min(start + SMALL_BYTES)))
        });
        Ok(response
            .no_chunking(length as u64)
            .streaming(futures_util::stream::iter(pieces)))
    }
}
