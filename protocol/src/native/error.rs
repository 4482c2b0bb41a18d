//! The codes of error responses, and the failure that carries one.

use std::fmt;

use super::Verb;
use crate::encoding::{ObjectWriter, Text};

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        /// The stable code of an error response.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($variant,)*
            /// `ERR_<COMMAND>_FAILED`.
            Failed(Verb),
        }

        impl fmt::Display for Code {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => formatter.write_str(concat!("ERR_", $name)),)*
                    Self::Failed(verb) => write!(formatter, "ERR_{}_FAILED", verb.name()),
                }
            }
        }
    };
}

codes! {
    AccessRefused = "ACCESS_REFUSED",
    AlreadyAuthenticated = "ALREADY_AUTHENTICATED",
    AlreadyConnected = "ALREADY_CONNECTED",
    AuthRequired = "AUTH_REQUIRED",
    ConnectionClosed = "CONNECTION_CLOSED",
    ConnectRequired = "CONNECT_REQUIRED",
    ConsumerNotFound = "CONSUMER_NOT_FOUND",
    ExclusiveQueueAccess = "EXCLUSIVE_QUEUE_ACCESS",
    InvalidBindingArguments = "INVALID_BINDING_ARGUMENTS",
    InvalidBroadcast = "INVALID_BROADCAST",
    InvalidClientName = "INVALID_CLIENT_NAME",
    InvalidConnectOptions = "INVALID_CONNECT_OPTIONS",
    InvalidConsumerTag = "INVALID_CONSUMER_TAG",
    InvalidCredentials = "INVALID_CREDENTIALS",
    InvalidDeadLetterQueue = "INVALID_DEAD_LETTER_QUEUE",
    InvalidDelay = "INVALID_DELAY",
    InvalidDeliveryTag = "INVALID_DELIVERY_TAG",
    InvalidExchangeName = "INVALID_EXCHANGE_NAME",
    InvalidExchangeOptions = "INVALID_EXCHANGE_OPTIONS",
    InvalidExchangeType = "INVALID_EXCHANGE_TYPE",
    InvalidHeaders = "INVALID_HEADERS",
    InvalidIdempotencyKey = "INVALID_IDEMPOTENCY_KEY",
    InvalidMaxDeliveryCount = "INVALID_MAX_DELIVERY_COUNT",
    InvalidMessage = "INVALID_MESSAGE",
    InvalidMessageId = "INVALID_MESSAGE_ID",
    InvalidOffset = "INVALID_OFFSET",
    InvalidPrefetch = "INVALID_PREFETCH",
    InvalidProperties = "INVALID_PROPERTIES",
    InvalidProtocol = "INVALID_PROTOCOL",
    InvalidQueueName = "INVALID_QUEUE_NAME",
    InvalidQueueOptions = "INVALID_QUEUE_OPTIONS",
    InvalidReceipts = "INVALID_RECEIPTS",
    InvalidRequeue = "INVALID_REQUEUE",
    InvalidRoutingKey = "INVALID_ROUTING_KEY",
    InvalidSchedule = "INVALID_SCHEDULE",
    MessageTooLarge = "MESSAGE_TOO_LARGE",
    MissingMessage = "MISSING_MESSAGE",
    QueueFull = "QUEUE_FULL",
    QueueNotFound = "QUEUE_NOT_FOUND",
    UnknownCommand = "UNKNOWN_COMMAND",
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    pub(super) fn write(&self, object: &mut ObjectWriter<'_>) {
        object.field("code", Text(self.code));
        object.field("message", &self.message);
    }
}

impl Code {
    pub fn because(self, message: impl fmt::Display) -> Failure {
        Failure {
            code: self,
            message: message.to_string(),
        }
    }
}
