//! Why a message, a link or a connection is refused.

use std::fmt::Display;

macro_rules! conditions {
    ($($variant:ident $symbol:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Condition { $($variant,)* }

        impl Condition {
            pub(super) fn symbol(self) -> &'static str {
                match self { $(Self::$variant => concat!("amqp:", $symbol),)* }
            }
        }
    };
}

conditions! {
    InternalError "internal-error",
    NotFound "not-found",
    UnauthorizedAccess "unauthorized-access",
    DecodeError "decode-error",
    ResourceLimitExceeded "resource-limit-exceeded",
    NotAllowed "not-allowed",
    InvalidField "invalid-field",
    NotImplemented "not-implemented",
    ResourceLocked "resource-locked",
    PreconditionFailed "precondition-failed",
    ResourceDeleted "resource-deleted",
    IllegalState "illegal-state",
    ConnectionForced "connection:forced",
    FramingError "connection:framing-error",
    HandleInUse "session:handle-in-use",
    UnattachedHandle "session:unattached-handle",
    TransferLimitExceeded "link:transfer-limit-exceeded",
    MessageSizeExceeded "link:message-size-exceeded",
}

impl Condition {
    pub fn because(self, cause: impl Display) -> Failure {
        Failure {
            condition: self,
            cause: cause.to_string(),
        }
    }
}

/// The cause never quotes a password or a body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub condition: Condition,
    pub cause: String,
}

pub(super) fn undecodable<T>(cause: impl Display) -> Result<T, Failure> {
    Err(Condition::DecodeError.because(cause))
}
