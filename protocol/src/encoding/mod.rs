//! JSON and MessagePack behind one interface.
//!
//! Values are read in place and written straight to the output, because a body must pass through byte for
//! byte and is by far the largest part of a frame.

mod format;
mod json;
mod msgpack;
mod raw;
#[cfg(test)]
pub(crate) mod tests;
mod write;

pub use format::{Encoding, MAX_DEPTH, SyntaxError};
pub(crate) use json::outside_strings;
pub use raw::Raw;
pub use write::{Binary, Encode, ObjectWriter, Text, write_object};
