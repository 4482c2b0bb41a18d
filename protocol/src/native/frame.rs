//! A frame is a 4-byte big-endian length, then that many bytes.

use super::VERSION;
use crate::encoding::{Encoding, ObjectWriter, write_object};

pub const PREFIX_LEN: usize = 4;
pub const DEFAULT_MAX_SIZE: usize = 1 << 20;
/// The smallest limit that a client may ask for; every response fits in it.
pub const SMALLEST_MAX_SIZE: usize = 16 << 10;
pub const LARGEST_MAX_SIZE: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame must be 1 to {max_size} bytes, but its length prefix says {declared}")]
pub struct BadLength {
    pub declared: usize,
    pub max_size: usize,
}

/// What the first frame's prefix says, once that is in `input`.
pub fn declared_size(input: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*input.first_chunk()?) as usize)
}

/// The contents of the first frame, once all of it is in `input`.
pub fn peek(input: &[u8], max_size: usize) -> Result<Option<&[u8]>, BadLength> {
    let Some(declared) = declared_size(input) else {
        return Ok(None);
    };
    if !(1..=max_size).contains(&declared) {
        return Err(BadLength { declared, max_size });
    }
    Ok(input[PREFIX_LEN..].get(..declared))
}

pub(super) fn write(
    out: &mut Vec<u8>,
    encoding: Encoding,
    kind: &str,
    fill: impl FnOnce(&mut ObjectWriter<'_>),
) {
    let start = out.len();
    out.extend_from_slice(&[0; PREFIX_LEN]);
    write_object(out, encoding, |envelope| {
        fill(envelope.field("version", VERSION).field("type", kind))
    });
    let length = (out.len() - start - PREFIX_LEN) as u32;
    out[start..start + PREFIX_LEN].copy_from_slice(&length.to_be_bytes());
}
