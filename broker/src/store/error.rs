use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("database_url is not valid: {0}. It looks like postgres://user:password@host:5432/database")]
    InvalidUrl(String),
    #[error(
        "cannot use the database: {0}. Check that PostgreSQL is running, and that database_url has the right host, \
         port, database, user and password"
    )]
    Unreachable(String),
    #[error("the database is PostgreSQL {0}, but Postern needs 14 or later; upgrade it, or use another")]
    TooOld(u32),
    #[error("cannot set up the schema `postern`: {0}. The role needs the CREATE privilege on the database")]
    Migration(String),
    #[error("the schema `postern` was written by a newer version of Postern; run that version")]
    NewerSchema,
    #[error(
        "a running cluster already uses this database. To join it, give this node the same `peers` as the others; \
         to replace it, stop it first; for a separate broker, use a separate database"
    )]
    InUse,
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("the database did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("a stored row cannot be read: {0}")]
    Damaged(String),
    #[error("the claim on the queue is out of date, or the queue is not in the database")]
    NotOwner,
    #[error("the queue's count and its rows disagree")]
    Miscounted,
}

/// Keeps the main text only: PostgreSQL's details can quote a row.
impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl StoreError {
    pub(super) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}
