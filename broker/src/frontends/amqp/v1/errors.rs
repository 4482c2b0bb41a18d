//! The condition for each refusal. It follows the reply code of AMQP 0-9-1.

use postern_protocol::Excess;
use postern_protocol::amqp::Code;
use postern_protocol::amqp1::{Condition, Failure};
use postern_queue::Objection;

use crate::frontends::amqp::errors;
use crate::session::SessionError;

pub fn failure(error: SessionError) -> Failure {
    let cause = error.to_string();
    let condition = match error {
        SessionError::Excess(Excess::Body { .. }) => Condition::MessageSizeExceeded,
        SessionError::Queue {
            objection: Objection::Full,
            ..
        } => Condition::ResourceLimitExceeded,
        error => match errors::failure(error, "").code {
            Code::NotFound => Condition::NotFound,
            Code::AccessRefused => Condition::UnauthorizedAccess,
            Code::ResourceLocked => Condition::ResourceLocked,
            Code::PreconditionFailed => Condition::PreconditionFailed,
            Code::NotImplemented => Condition::NotImplemented,
            Code::NotAllowed => Condition::NotAllowed,
            _ => Condition::InternalError,
        },
    };
    Failure { condition, cause }
}
