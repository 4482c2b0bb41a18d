//! The reason code for each refusal, and for each way in which a connection ends.

use postern_catalog::Refusal;
use postern_cluster::ProposeError;
use postern_protocol::mqtt::{Failure, Reason};
use postern_queue::Objection;

use super::sessions::{RowError, TAKEN_OVER};
use crate::frontends::connection::Ending;
use crate::session::SessionError;

/// Every packet that can carry a reason may carry the last three.
pub fn failure(error: SessionError) -> Failure {
    let reason = match error {
        SessionError::BadCredentials => Reason::BadUserNameOrPassword,
        SessionError::Excess(_) => Reason::PacketTooLarge,
        SessionError::Throttled(_)
        | SessionError::NoVhostAccess { .. }
        | SessionError::NoPermission { .. }
        | SessionError::NoTopicPermission { .. } => Reason::NotAuthorized,
        SessionError::Queue {
            objection: Objection::Full,
            ..
        }
        | SessionError::Catalog(ProposeError::Refused(
            Refusal::LimitReached(..) | Refusal::TooManyQueues(_) | Refusal::TooManyBindings(_),
        )) => Reason::QuotaExceeded,
        _ => Reason::UnspecifiedError,
    };
    reason.because(error)
}

pub fn row_failure(error: RowError) -> Failure {
    match error {
        RowError::Superseded => Reason::SessionTakenOver.because(TAKEN_OVER),
        RowError::Session(error) => failure(error),
        RowError::Store(error) => failure(error.into()),
        RowError::Damaged => Reason::UnspecifiedError.because(error),
    }
}

/// `None` if the client is not told.
pub fn ending_failure(ending: &Ending) -> Option<Failure> {
    let reason = match ending {
        Ending::ClientClosed => return None,
        Ending::Violation(_) => Reason::MalformedPacket,
        Ending::Silent(_) => Reason::KeepAliveTimeout,
        Ending::LoginExpired => Reason::MaximumConnectTime,
        Ending::ByNode(cause) if cause == TAKEN_OVER => Reason::SessionTakenOver,
        Ending::ByNode(_) => Reason::AdministrativeAction,
        _ => Reason::UnspecifiedError,
    };
    Some(reason.because(ending))
}
