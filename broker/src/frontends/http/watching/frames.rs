//! A WebSocket's frames, in and out.

use std::sync::Arc;

use actix_http::ws::{CloseCode, CloseReason, Codec, Frame, Item, Message, ProtocolError};
use actix_web::web::Payload;
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use postern_memory::{IngressPermit, SMALL_BYTES};
use postern_protocol::http::MAX_PAYLOAD_BYTES;
use tokio::time::{Instant, timeout_at};
use tokio_util::codec::{Decoder, Encoder};

use crate::frontends::web::Gate;

/// As in TinyMQ, the limit is on the whole command.
const MAX_COMMAND_BYTES: usize = MAX_PAYLOAD_BYTES;
const MAX_HEADER_BYTES: usize = 14;
const MAX_REASON_BYTES: usize = 123;

pub enum Received {
    /// With the memory for a large one.
    Command(Bytes, Option<IngressPermit>),
    Ping(Bytes),
}

pub struct FrameReader {
    gate: Arc<Gate>,
    payload: Payload,
    codec: Codec,
    input: BytesMut,
    fragments: BytesMut,
    /// While a large command comes in: its memory, and when it must be whole.
    large: Option<(Option<IngressPermit>, Instant)>,
}

impl FrameReader {
    pub fn new(gate: Arc<Gate>, payload: Payload) -> Self {
        Self {
            gate,
            payload,
            codec: Codec::new().max_size(MAX_COMMAND_BYTES),
            input: BytesMut::new(),
            fragments: BytesMut::new(),
            large: None,
        }
    }

    /// Fails with what to close the socket with.
    pub async fn next(&mut self) -> Result<Received, CloseReason> {
        loop {
            let command = match self.next_frame().await? {
                Frame::Text(command) | Frame::Binary(command) => command,
                Frame::Continuation(
                    Item::FirstText(part) | Item::FirstBinary(part) | Item::Continue(part),
                ) => {
                    self.add_fragment(&part)?;
                    continue;
                }
                Frame::Continuation(Item::Last(part)) => {
                    self.add_fragment(&part)?;
                    std::mem::take(&mut self.fragments).freeze()
                }
                Frame::Ping(data) => return Ok(Received::Ping(data)),
                Frame::Pong(_) => continue,
                Frame::Close(_) => return Err(CloseCode::Normal.into()),
            };
            let permit = self.large.take().and_then(|(permit, _)| {
                // Lets the large buffer go.
                self.input = self.input[..].into();
                permit
            });
            return Ok(Received::Command(command, permit));
        }
    }

    fn add_fragment(&mut self, part: &[u8]) -> Result<(), CloseReason> {
        self.fragments.extend_from_slice(part);
        (self.fragments.len() <= MAX_COMMAND_BYTES)
            .then_some(())
            .ok_or_else(too_large)
    }

    async fn next_frame(&mut self) -> Result<Frame, CloseReason> {
        loop {
            match self.codec.decode(&mut self.input) {
                Ok(Some(frame)) => return Ok(frame),
                Ok(None) if self.input.len() <= MAX_COMMAND_BYTES + MAX_HEADER_BYTES => {}
                Ok(None) | Err(ProtocolError::Overflow) => return Err(too_large()),
                Err(error) => return Err((CloseCode::Protocol, error.to_string()).into()),
            }
            if self.large.is_none() && self.input.len() + self.fragments.len() > SMALL_BYTES {
                let permit = self.gate.ingress.clone().reserve(MAX_COMMAND_BYTES).await;
                self.large = Some((permit, Instant::now() + self.gate.body_timeout));
            }
            let chunk = match self.large {
                None => self.payload.next().await,
                Some((_, deadline)) => timeout_at(deadline, self.payload.next())
                    .await
                    .map_err(|_| (CloseCode::Policy, "the command did not arrive in time"))?,
            };
            let chunk = chunk.and_then(Result::ok).ok_or(CloseCode::Away)?;
            self.input.extend_from_slice(&chunk);
        }
    }
}

fn too_large() -> CloseReason {
    (CloseCode::Size, "a command must take at most 2 MiB").into()
}

pub fn encoded(mut message: Message) -> Bytes {
    if let Message::Close(Some(CloseReason {
        description: Some(text),
        ..
    })) = &mut message
    {
        text.truncate(text.floor_char_boundary(MAX_REASON_BYTES));
    }
    let mut frame = BytesMut::new();
    // Only fragments can fail.
    _ = Codec::new().encode(message, &mut frame);
    frame.freeze()
}

/// For a text that is written piece by piece. The codec would need it whole, and TinyMQ's client reads no fragments.
pub fn text_header(length: usize) -> Bytes {
    const FINAL_TEXT: u8 = 0x81;
    match u16::try_from(length) {
        Ok(short @ ..126) => vec![FINAL_TEXT, short as u8],
        Ok(medium) => [&[FINAL_TEXT, 126][..], &medium.to_be_bytes()].concat(),
        Err(_) => [&[FINAL_TEXT, 127][..], &(length as u64).to_be_bytes()].concat(),
    }
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_texts_header_is_the_codecs() {
        for length in [0, 125, 126, 65_535, 65_536] {
            let whole = encoded(Message::Text("a".repeat(length).into()));
            assert_eq!(whole[..whole.len() - length], text_header(length));
        }
    }
}
