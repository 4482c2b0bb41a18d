//! Postern's message model and wire formats: bytes to typed frames and back, with no I/O.

pub mod death;
pub mod encoding;
mod message;
pub mod native;
mod timestamp;
mod topology;
mod value;

pub use message::{Draft, MalformedMessage, Message, MessageId};
pub use timestamp::Timestamp;
pub use topology::{ExchangeKind, MAX_NAME_CHARS, NameError, QueueOptions, clean_name};
pub use value::{Table, Value};
