//! The reply codes with which a broker closes a channel or a connection, and the failure that carries one.

use std::fmt::Display;

use super::{DecodeError, MethodId};

macro_rules! codes {
    ($($variant:ident = $number:literal $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($variant = $number,)* }

        impl Code {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

codes! {
    NoRoute = 312 "NO_ROUTE",
    ConnectionForced = 320 "CONNECTION_FORCED",
    AccessRefused = 403 "ACCESS_REFUSED",
    NotFound = 404 "NOT_FOUND",
    ResourceLocked = 405 "RESOURCE_LOCKED",
    PreconditionFailed = 406 "PRECONDITION_FAILED",
    FrameError = 501 "FRAME_ERROR",
    SyntaxError = 502 "SYNTAX_ERROR",
    CommandInvalid = 503 "COMMAND_INVALID",
    ChannelError = 504 "CHANNEL_ERROR",
    UnexpectedFrame = 505 "UNEXPECTED_FRAME",
    ResourceError = 506 "RESOURCE_ERROR",
    NotAllowed = 530 "NOT_ALLOWED",
    NotImplemented = 540 "NOT_IMPLEMENTED",
    InternalError = 541 "INTERNAL_ERROR",
}

impl Code {
    /// The other errors close the whole connection.
    pub fn closes_only_the_channel(self) -> bool {
        (400..500).contains(&(self as u16))
    }

    pub fn because(self, cause: impl Display) -> Failure {
        Failure {
            code: self,
            cause: cause.to_string(),
            method: None,
        }
    }
}

/// Why a channel or a connection is closed. It displays as the reply text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} - {cause}", code.name())]
pub struct Failure {
    pub code: Code,
    pub cause: String,
    pub method: Option<MethodId>,
}

impl Failure {
    /// Names the method that failed, unless one is named already.
    pub fn during(mut self, method: MethodId) -> Self {
        self.method.get_or_insert(method);
        self
    }

    /// For an error that RabbitMQ reports before it knows the method.
    pub fn of_no_method(self) -> Self {
        self.during(MethodId::default())
    }
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::UnknownMethod(_) => Code::NotImplemented,
            DecodeError::NotUtf8 => return Code::FrameError.because(error).of_no_method(),
            DecodeError::Truncated | DecodeError::TrailingBytes => Code::FrameError,
            _ => Code::SyntaxError,
        }
        .because(error)
    }
}
