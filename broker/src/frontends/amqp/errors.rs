//! RabbitMQ's reply code for each refusal. Where clients are known to search a text, it has the words that they seek.

use postern_catalog::Refusal;
use postern_cluster::ProposeError;
use postern_protocol::amqp::{Code, Failure};
use postern_protocol::{Difference, Setting};
use postern_queue::Objection;

use crate::session::SessionError;

/// Why a method failed, before a session's error has been put in AMQP's words.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Amqp(#[from] Failure),
    #[error(transparent)]
    Session(#[from] SessionError),
}

impl Error {
    pub fn in_vhost(self, vhost: &str) -> Failure {
        match self {
            Self::Amqp(failure) => failure,
            Self::Session(error) => failure(error, vhost),
        }
    }
}

pub fn failure(error: SessionError, vhost: &str) -> Failure {
    let missing = |kind, name: &str| {
        Code::NotFound.because(format_args!("no {kind} '{name}' in vhost '{vhost}'"))
    };
    let code = match &error {
        SessionError::NoQueue(name) => return missing("queue", name),
        SessionError::NoExchange(name)
        | SessionError::Catalog(ProposeError::Refused(Refusal::NoExchange(name))) => {
            return missing("exchange", name);
        }
        SessionError::NoDelivery(tag) => {
            return Code::PreconditionFailed.because(format_args!("unknown delivery tag {tag}"));
        }
        SessionError::BadCredentials
        | SessionError::Throttled(_)
        | SessionError::NoVhostAccess { .. }
        | SessionError::NoPermission { .. }
        | SessionError::NoTopicPermission { .. }
        | SessionError::KeyRequired(_)
        | SessionError::Masked(_)
        | SessionError::Outbound(_)
        | SessionError::Internal(_)
        | SessionError::Predeclared(_)
        | SessionError::Queue {
            objection: Objection::ExclusiveUse,
            ..
        } => Code::AccessRefused,
        SessionError::Exclusive(_) => Code::ResourceLocked,
        SessionError::NoConsumer
        | SessionError::Queue { .. }
        | SessionError::NoPrefetch
        | SessionError::NoTransaction
        | SessionError::LongReason(_)
        | SessionError::Unreadable(_)
        | SessionError::Ended(_)
        | SessionError::Excess(_)
        | SessionError::Argument(_) => Code::PreconditionFailed,
        SessionError::NotForStreams(_) => Code::NotImplemented,
        SessionError::TooManyConsumers(_)
        | SessionError::TooManyTopics(_)
        | SessionError::TooManyFeeds(_) => Code::NotAllowed,
        SessionError::Catalog(ProposeError::Unavailable)
        | SessionError::Database(_)
        | SessionError::NotRecorded(_)
        | SessionError::NoMemory => Code::InternalError,
        SessionError::Catalog(ProposeError::Refused(refusal)) => match refusal {
            Refusal::NoVhost(_) | Refusal::NoQueue => Code::NotFound,
            Refusal::Exclusive(_) => Code::ResourceLocked,
            Refusal::Differs {
                difference: Difference { setting, .. },
                ..
            } if setting == Setting::Exclusive.name() => Code::ResourceLocked,
            _ => Code::PreconditionFailed,
        },
    };
    code.because(error)
}
