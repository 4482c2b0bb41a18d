//! Why a session refuses a request. Each protocol has its own codes for these.

use postern_catalog::Queue;
use postern_cluster::ProposeError;
use postern_protocol::lenient::Unreadable;
use postern_protocol::{Excess, InvalidArgument};
use postern_queue::{Answer, Objection};
use postern_store::StoreError;

use super::auth::{Access, Throttled};
use super::delivery::DeliveryTag;
use super::outbound::OutboundError;
use crate::engine::TooManyFeeds;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error("the user name or the password is wrong")]
    BadCredentials,
    #[error("user {user:?} has no access to vhost {vhost:?}, or there is no such vhost")]
    NoVhostAccess { user: String, vhost: String },
    #[error("user {user:?} lacks the {access} permission on {name:?}")]
    NoPermission {
        user: String,
        access: Access,
        name: String,
    },
    #[error(
        "user {user:?} lacks the {access} permission on topic {key:?} of exchange {exchange:?}"
    )]
    NoTopicPermission {
        user: String,
        access: Access,
        exchange: String,
        key: String,
    },
    #[error("user {0:?} has topic permissions on that exchange, so the routing key must be given")]
    KeyRequired(String),
    #[error("there is no queue {0:?}")]
    NoQueue(String),
    #[error("there is no exchange {0:?}")]
    NoExchange(String),
    #[error("queue {0:?} is exclusive to another connection")]
    Exclusive(String),
    #[error("this connection has no such consumer")]
    NoConsumer,
    #[error("a connection may have at most {0} consumers")]
    TooManyConsumers(usize),
    #[error(
        "the delivery was already acknowledged or rejected, has timed out, or belongs to another connection"
    )]
    NoDelivery(DeliveryTag),
    #[error("queue {name:?} {objection}")]
    Queue { name: String, objection: Objection },
    #[error("exchange {0:?} is internal: only other exchanges may publish to it")]
    Internal(String),
    #[error("exchange {0:?} is part of every vhost, and cannot be deleted")]
    Predeclared(String),
    #[error("{0} not supported by stream queues")]
    NotForStreams(&'static str),
    #[error("a stream's consumer needs a prefetch count")]
    NoPrefetch,
    #[error("channel is not transactional")]
    NoTransaction,
    #[error(
        "masking rule {0:?} covers these messages, so moving them needs messages.read.unmasked"
    )]
    Masked(String),
    #[error(
        "this node has no memory for the response until clients have read other responses; try again"
    )]
    NoMemory,
    #[error("the database cannot be used now: {0}")]
    Database(String),
    #[error("reason must take at most {0} bytes")]
    LongReason(usize),
    #[error("nothing was done, since the audit record cannot be written: {0}")]
    NotRecorded(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Ended(&'static str),
    #[error("a wildcard may match at most {0} topics to consume from")]
    TooManyTopics(usize),
    #[error(transparent)]
    TooManyFeeds(#[from] TooManyFeeds),
    #[error(transparent)]
    Outbound(#[from] OutboundError),
    #[error(transparent)]
    Excess(#[from] Excess),
    #[error(transparent)]
    Throttled(#[from] Throttled),
    #[error(transparent)]
    Argument(#[from] InvalidArgument),
    #[error(transparent)]
    Catalog(#[from] ProposeError),
}

impl SessionError {
    /// Whether the request may have taken effect all the same.
    pub fn leaves_doubt(&self) -> bool {
        matches!(
            self,
            Self::Database(_) | Self::Catalog(ProposeError::Unavailable)
        )
    }
}

impl From<Unreadable> for SessionError {
    fn from(Unreadable(cause): Unreadable) -> Self {
        Self::Unreadable(cause)
    }
}

impl From<StoreError> for SessionError {
    fn from(error: StoreError) -> Self {
        Self::Database(error.to_string())
    }
}

/// `None` stands for a queue that was deleted before it answered.
pub fn unless_refused(queue: &Queue, answer: Option<Answer>) -> Result<Answer, SessionError> {
    match answer {
        Some(Answer::Objection(objection)) => Err(SessionError::Queue {
            name: queue.name.clone(),
            objection,
        }),
        answer => answer.ok_or_else(|| SessionError::NoQueue(queue.name.clone())),
    }
}
