//! Postern's message model and wire formats: bytes to typed frames and back, with no I/O.

pub mod amqp;
pub mod amqp1;
mod argument_values;
mod arguments;
mod consumer_arguments;
pub mod death;
pub mod encoding;
pub mod filter;
mod handling;
pub mod http;
pub mod lenient;
mod limits;
pub mod masking;
mod message;
mod message_id;
pub mod mqtt;
pub mod native;
mod options;
mod ordering;
pub mod policy;
pub mod receipt;
pub mod routing;
mod size_limit;
pub mod stomp;
mod timestamp;
mod topology;
mod value;
mod wildcards;

pub use argument_values::{
    InvalidArgument, MAX_ARGUMENT_BYTES, MAX_DELAY_MILLIS, MAX_EXPIRY_MILLIS,
};
pub use arguments::{Overflow, QueueArguments, QueueKind};
pub use consumer_arguments::{ConsumerArguments, RECEIPTS, STREAM_OFFSET, StreamStart};
pub use handling::{DeduplicationKey, Handling, KeyDigest};
pub use limits::{Excess, LARGEST_BODY_BYTES, MessageLimits};
pub use message::{BodyKey, Draft, MalformedMessage, Message};
pub use message_id::MessageId;
pub use options::{Dialect, Difference, ExchangeOptions, Origin, QueueOptions, Setting};
pub use ordering::{OrderKey, OrderedBy};
pub use size_limit::SizeLimit;
pub use timestamp::Timestamp;
pub use topology::{
    DEFAULT_EXCHANGE, ExchangeKind, MAX_NAME_CHARS, NameError, RESERVED_PREFIX, check_unreserved,
    clean_name,
};
pub use value::{Table, Value, table};
pub use wildcards::matches_with_wildcards;

/// The release of RabbitMQ that clients and tools may take Postern for. They choose their requests by it.
pub const RABBITMQ_VERSION: &str = "4.2.0";
