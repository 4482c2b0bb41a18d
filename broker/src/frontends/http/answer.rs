//! The answers that several routes give.

use std::convert::Infallible;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::ContentType;
use bytes::Bytes;
use postern_protocol::Message;
use postern_protocol::http::{Standing, Topic, render};
use postern_queue::Delivery;
use schemars::JsonSchema;
use serde::Serialize;

use crate::frontends::web::Answer;
use crate::session::Polled;

/// Smaller answers are sent in one piece.
const STREAMED_FROM_BYTES: usize = 64 << 10;

pub type Shown = Vec<(Message, Standing)>;

#[derive(Serialize, JsonSchema)]
pub struct Done {
    status: &'static str,
}

pub fn done(code: StatusCode, status: &'static str) -> Answer {
    Ok(HttpResponse::build(code).json(Done { status }))
}

pub fn shown(polled: &Polled, deliveries: Vec<Delivery<Message>>) -> Shown {
    let show = |delivery: Delivery<Message>| {
        let standing = Standing {
            failures: delivery.count - 1,
            expires_at: delivery.expires_at,
            receipt: polled.receipt(&delivery),
            ..Standing::default()
        };
        (delivery.message, standing)
    };
    deliveries.into_iter().map(show).collect()
}

/// `memory` is held until the client has read the answer.
pub fn respond(
    topic: &Topic,
    messages: Shown,
    as_array: bool,
    memory: impl Sized + 'static,
) -> HttpResponse {
    let bytes: usize = messages.iter().map(|(message, _)| message.size()).sum();
    let mut response = HttpResponse::Ok();
    let pieces = render(topic.clone(), messages, as_array);
    response.content_type(ContentType::json());
    if bytes < STREAMED_FROM_BYTES {
        return response.body(pieces.collect::<String>());
    }
    response.streaming(futures_util::stream::iter(pieces.map(move |piece| {
        let _held = &memory;
        Ok::<_, Infallible>(Bytes::from(piece))
    })))
}
