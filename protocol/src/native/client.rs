//! The client's side of the wire, for Postern's own command-line tools.

use std::borrow::Cow;

use super::{Verb, frame};
use crate::encoding::{Encode, Encoding, ObjectWriter, Raw};

pub fn write_command(
    out: &mut Vec<u8>,
    encoding: Encoding,
    verb: Verb,
    request_id: impl Encode,
    fill: impl FnOnce(&mut ObjectWriter<'_>),
) {
    frame::write(out, encoding, "COMMAND", |envelope| {
        envelope
            .field("command", verb.name())
            .field("requestId", request_id)
            .object("payload", fill);
    });
}

/// An error as the broker stated it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Refusal {
    pub code: String,
    pub message: String,
}

pub enum Incoming<'a> {
    Response {
        request_id: Cow<'a, str>,
        result: Result<Raw<'a>, Refusal>,
    },
    Delivery {
        tag: Raw<'a>,
        body: &'a [u8],
    },
    ConsumerCancelled {
        reason: Cow<'a, str>,
    },
    /// The broker is about to close the connection.
    Error(Refusal),
    UnknownEvent,
}

impl<'a> Incoming<'a> {
    /// `None` if the frame is not one that a broker sends.
    pub fn parse(encoding: Encoding, frame: &'a [u8]) -> Option<Self> {
        let keys = ["requestId", "event", "payload", "error"];
        let picked = Raw::parse_and_pick(encoding, frame, keys);
        let [request_id, event, payload, error] = picked.ok()??;
        if let Some(request_id) = request_id {
            let result = match error {
                Some(error) => Err(refusal(error)?),
                None => Ok(payload?),
            };
            let request_id = request_id.as_text()?;
            return Some(Self::Response { request_id, result });
        }
        let payload = payload?;
        Some(match &*event?.as_text()? {
            "MESSAGE_DELIVERED" => {
                let [tag, body] = payload.pick(["deliveryTag", "body"])?;
                let body = body.map(|body| body.as_binary().unwrap_or(body.bytes()))?;
                Self::Delivery { tag: tag?, body }
            }
            "CONSUMER_CANCELLED" => Self::ConsumerCancelled {
                reason: payload.pick(["reason"])?[0]?.as_text()?,
            },
            "ERROR" => Self::Error(refusal(payload)?),
            _ => Self::UnknownEvent,
        })
    }
}

fn refusal(error: Raw<'_>) -> Option<Refusal> {
    let [code, message] = error.pick(["code", "message"])?;
    Some(Refusal {
        code: code?.as_text()?.into_owned(),
        message: message?.as_text()?.into_owned(),
    })
}
