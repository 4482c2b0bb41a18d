//! A frame is a type, a channel, a length, that many bytes and an end mark.

use super::wire::{Reader, Writer};
use super::{Code, DecodeError, Failure, Method, MethodId};

pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
pub const SMALLEST_MAX_SIZE: usize = 4096;
/// What a frame adds to its payload.
pub(super) const OVERHEAD: usize = 8;
const END: u8 = 0xce;

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Method,
    Header,
    Body,
    Heartbeat,
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub kind: Kind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The first frame, once all of it is in `input`. A bad start is refused without waiting for the rest.
    pub fn peek(input: &'a [u8], max_size: usize) -> Result<Option<Self>, Failure> {
        let Some((&[kind, c0, c1, length @ ..], rest)) = input.split_first_chunk::<7>() else {
            return Ok(None);
        };
        let kind = match kind {
            METHOD => Kind::Method,
            HEADER => Kind::Header,
            BODY => Kind::Body,
            HEARTBEAT => Kind::Heartbeat,
            _ => return Err(Code::FrameError.because(format!("there is no frame type {kind}"))),
        };
        // Like RabbitMQ, this accepts clients that apply the limit to the payload alone.
        let length = u32::from_be_bytes(length) as usize;
        if length > max_size {
            let cause = format!("a frame of {length} bytes is larger than the limit of {max_size}");
            return Err(Code::FrameError.because(cause));
        }
        match rest.split_at_checked(length) {
            Some((payload, [END, ..])) => Ok(Some(Self {
                kind,
                channel: u16::from_be_bytes([c0, c1]),
                payload,
            })),
            Some((_, [_, ..])) => {
                Err(Code::FrameError.because("a frame does not end with the byte 0xce"))
            }
            _ => Ok(None),
        }
    }

    pub fn size(&self) -> usize {
        self.payload.len() + OVERHEAD
    }
}

/// The payload of a content header frame.
pub struct ContentHeader<'a> {
    pub class: u16,
    pub body_size: u64,
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    pub fn parse(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(payload);
        let class = reader.read()?;
        let _weight: u16 = reader.read()?;
        Ok(Self {
            class,
            body_size: reader.read()?,
            properties: reader.rest(),
        })
    }
}

/// Writes the frames of one channel.
pub struct Sender<'a> {
    pub output: &'a mut Vec<u8>,
    pub channel: u16,
    pub max_size: usize,
}

impl Sender<'_> {
    pub fn on(&mut self, channel: u16) -> Sender<'_> {
        let output = &mut *self.output;
        Sender {
            output,
            channel,
            max_size: self.max_size,
        }
    }

    pub fn method(&mut self, method: Method<'_>) {
        self.frame(METHOD, |writer| method.write(writer));
    }

    pub fn content(&mut self, properties: &[u8], body: &[u8]) {
        self.frame(HEADER, |writer| {
            writer.write(MethodId::BASIC_CLASS).write(0_u16);
            writer.write(body.len() as u64).put(properties);
        });
        for part in body.chunks(self.max_size - OVERHEAD) {
            self.frame(BODY, |writer| writer.put(part));
        }
    }

    pub fn heartbeat(&mut self) {
        self.frame(HEARTBEAT, |_| {});
    }

    /// Closes this channel; on channel 0, the connection.
    pub fn close(&mut self, failure: &Failure) {
        let code = failure.code as u16;
        let text = &failure.to_string();
        let MethodId { class, method } = failure.method.unwrap_or_default();
        self.method(match self.channel {
            0 => Method::ConnectionClose {
                code,
                text,
                class,
                method,
            },
            _ => Method::ChannelClose {
                code,
                text,
                class,
                method,
            },
        });
    }

    fn frame(&mut self, kind: u8, fill: impl FnOnce(&mut Writer<'_>)) {
        let mut writer = Writer::new(self.output);
        writer.write(kind).write(self.channel).sized(fill);
        writer.write(END);
    }
}
