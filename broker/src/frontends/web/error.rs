//! Why a request failed, and the HTTP status for each of the lower layers' errors.

use actix_web::http::StatusCode;
use postern_catalog::Refusal;
use postern_cluster::ProposeError;
use postern_protocol::lenient::Unreadable;
use postern_protocol::{Excess, MessageId};
use postern_queue::Objection;
use postern_store::StoreError;

use crate::admin::{AdminError, Fault};
use crate::session::SessionError;
use crate::session::auth::{HashError, Throttled};

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("this route takes {0}")]
    WrongMethod(String),
    #[error("the body did not arrive in time")]
    SlowBody,
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    PreconditionFailed(String),
    #[error("the body must take at most {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Unroutable(String),
    #[error("{0}")]
    Full(String),
    #[error(transparent)]
    Throttled(#[from] Throttled),
    #[error("{0}")]
    Unavailable(String),
}

impl ApiError {
    pub fn bad(cause: impl ToString) -> Self {
        Self::BadRequest(cause.to_string())
    }

    pub fn no_such(kind: &str, name: &str) -> Self {
        Self::NotFound(format!("there is no {kind} {name:?}"))
    }

    pub fn no_message_id() -> Self {
        Self::bad("the id must be the UUID that a delayed publish returned")
    }

    pub fn not_waiting(id: MessageId) -> Self {
        Self::NotFound(format!(
            "message {id} is not waiting: it is due, has been cancelled already, or was never delayed"
        ))
    }

    /// With a code that programs can rely on.
    pub fn kind(&self) -> (StatusCode, &'static str) {
        match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::Unauthorized(_) => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod(_) => (StatusCode::METHOD_NOT_ALLOWED, "wrong_method"),
            Self::SlowBody => (StatusCode::REQUEST_TIMEOUT, "slow_body"),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            Self::PreconditionFailed(_) => (StatusCode::PRECONDITION_FAILED, "precondition_failed"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::Unroutable(_) => (StatusCode::UNPROCESSABLE_ENTITY, "unroutable"),
            Self::Full(_) => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Self::Throttled(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_logins"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}

impl From<Unreadable> for ApiError {
    fn from(Unreadable(cause): Unreadable) -> Self {
        Self::BadRequest(cause)
    }
}

impl From<ProposeError> for ApiError {
    fn from(error: ProposeError) -> Self {
        let kind = match error {
            ProposeError::Refused(
                Refusal::KeyInUse
                | Refusal::OtherTopicsGroup(_)
                | Refusal::MoveUnderWay(_)
                | Refusal::Exclusive(_)
                | Refusal::LastAdministrator(_)
                | Refusal::NoNextOwner(_)
                | Refusal::NotUpgraded(..)
                | Refusal::UnknownRelease(_)
                | Refusal::NeedsLevel(_)
                | Refusal::NoMajorityWithout(_),
            ) => Self::Conflict,
            ProposeError::Refused(
                Refusal::Protected(_) | Refusal::Exists | Refusal::Changed | Refusal::Gone,
            ) => Self::PreconditionFailed,
            ProposeError::Refused(_) => Self::BadRequest,
            ProposeError::Unavailable => Self::Unavailable,
        };
        kind(error.to_string())
    }
}

impl From<HashError> for ApiError {
    fn from(error: HashError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        Self::bad(fault)
    }
}

impl From<AdminError> for ApiError {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Session(error) => error.into(),
            AdminError::InvalidImport(_) | AdminError::OverQuota(_) => Self::bad(error),
            AdminError::ImportCutShort | AdminError::PartialImport(_) => {
                Self::Unavailable(error.to_string())
            }
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        SessionError::from(error).into()
    }
}

impl From<SessionError> for ApiError {
    fn from(error: SessionError) -> Self {
        let kind = match error {
            SessionError::Catalog(error) => return error.into(),
            SessionError::Excess(Excess::Body { limit, .. }) => return Self::TooLarge(limit),
            SessionError::Masked { .. }
            | SessionError::NoVhostAccess { .. }
            | SessionError::NoPermission { .. }
            | SessionError::NoTopicPermission { .. }
            | SessionError::KeyRequired(_)
            | SessionError::Outbound(_)
            | SessionError::Internal(_)
            | SessionError::Predeclared(_) => Self::Forbidden,
            SessionError::NoQueue(_) | SessionError::NoExchange(_) => Self::NotFound,
            SessionError::Queue {
                objection: Objection::Full | Objection::TooManyInvisible,
                ..
            } => Self::Full,
            SessionError::Exclusive(_)
            | SessionError::Queue {
                objection: Objection::ExclusiveUse,
                ..
            } => Self::Conflict,
            SessionError::Database(_)
            | SessionError::NotRecorded(_)
            | SessionError::NoMemory
            | SessionError::TooManyFeeds(_) => Self::Unavailable,
            _ => Self::BadRequest,
        };
        kind(error.to_string())
    }
}
