use postern_cluster::ProposeError;

use crate::auth::Access;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error("the user name or the password is wrong")]
    BadCredentials,
    #[error("user {user:?} has no access to vhost {vhost:?}, or there is no such vhost")]
    NoVhostAccess { user: String, vhost: String },
    #[error("user {user:?} lacks the {access} permission on {name:?}")]
    NoPermission { user: String, access: Access, name: String },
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
    #[error("the delivery has been settled, has timed out, or is another connection's")]
    NoDelivery,
    #[error(transparent)]
    Catalog(#[from] ProposeError),
}
