//! Postern's message model and wire formats: bytes to typed frames and back, with no I/O.

pub mod amqp;
mod arguments;
pub mod death;
pub mod encoding;
mod message;
pub mod native;
mod options;
mod timestamp;
mod topology;
mod value;

pub use arguments::{
    ConsumerArguments, InvalidArgument, MAX_ARGUMENT_BYTES, MAX_EXPIRY_MILLIS, Overflow, QueueArguments,
};
pub use message::{Draft, MalformedMessage, Message, MessageId};
pub use options::{Dialect, Difference, ExchangeOptions, Origin, QueueOptions, Setting};
pub use timestamp::Timestamp;
pub use topology::{ExchangeKind, MAX_NAME_CHARS, NameError, clean_name};
pub use value::{Table, Value, table};
