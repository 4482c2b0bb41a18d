//! Cuts the input into frames.

use super::condition::{Condition, Failure};

pub const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\0\0";
pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\x01\0\0";
pub const SMALLEST_MAX_FRAME_SIZE: usize = 512;
pub(super) const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub channel: u16,
    /// Empty in a heartbeat.
    pub body: &'a [u8],
    /// With its header.
    pub size: usize,
}

impl<'a> Frame<'a> {
    /// `None` until all of it is there.
    pub fn peek(input: &'a [u8], max_size: usize) -> Result<Option<Self>, Failure> {
        let Some(&[size @ .., offset, _kind, high, low]) = input.first_chunk::<HEADER_BYTES>()
        else {
            return Ok(None);
        };
        let (size, start) = (u32::from_be_bytes(size) as usize, 4 * usize::from(offset));
        if size > max_size {
            return Err(Condition::FramingError.because(format_args!(
                "a frame of {size} bytes is larger than max-frame-size, {max_size}"
            )));
        } else if !(HEADER_BYTES..=size).contains(&start) {
            return Err(Condition::FramingError.because("a frame's data offset is outside it"));
        }
        Ok(input.get(start..size).map(|body| Self {
            channel: u16::from_be_bytes([high, low]),
            body,
            size,
        }))
    }
}
