//! Why a call to the store failed, and whether waiting may mend that.

use std::borrow::Cow;
use std::time::Duration;

use postern_catalog::UnsupportedLevel;
use sqlx::postgres::{PgDatabaseError, PgSeverity};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The classes of SQLSTATE that blame the connection, a read-only server, a lost prepared statement, a deadlock,
/// resources, a lock, an operator or the system, and not the statement.
const PASSING_CLASSES: [&str; 8] = ["08", "25", "26", "40", "53", "55", "57", "58"];

/// PostgreSQL's code for every file error that has no code of its own, such as an exceeded disk quota.
const INTERNAL_ERROR: &str = "XX000";

/// Those that blame a value, a constraint, a limit or a trigger.
const DATA_CLASSES: [&str; 4] = ["22", "23", "54", "P0"];

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "database_url is not valid: {0}. It looks like postgres://user:password@host:5432/database"
    )]
    InvalidUrl(String),
    #[error(
        "cannot use the database: {0}. Check that PostgreSQL is running, and that database_url has the right host, \
         port, database, user and password"
    )]
    Unreachable(String),
    #[error(
        "cannot use the database: {0}. Check that database_url has the right database, user, password and TLS"
    )]
    LoginRefused(String),
    #[error(
        "{0} is a pooler that shares sessions between its clients, such as PgBouncer in transaction or statement mode. \
         Postern needs sessions of its own, and has changed none. Set pool_mode = session for Postern's user, or \
         let database_url name PostgreSQL itself"
    )]
    SharedSessions(String),
    #[error(
        "the publication {0} is FOR ALL TABLES, so it would include Postern's, and each subscriber that lacks those \
         would halt. Nothing has been created. Give Postern a database of its own, or let the publication list its \
         tables. To go on even so, set allow_all_tables_publication = true"
    )]
    Published(String),
    #[error(
        "the schema `postern` must be upgraded, but a node of an earlier version still serves. Nothing has been \
         changed: stop every node, and then start them with this version"
    )]
    OlderNodeServes,
    #[error(
        "the database is PostgreSQL {0}, but Postern needs 14 or later; upgrade it, or use another"
    )]
    TooOld(u32),
    #[error(
        "cannot set up the schema `postern`: {0}. The role needs the CREATE privilege on the database"
    )]
    Migration(String),
    #[error("the schema `postern` was written by a newer version of Postern; run that version")]
    NewerSchema,
    #[error(transparent)]
    Level(#[from] UnsupportedLevel),
    #[error(
        "the schema change {0} was cancelled and undone, because it kept a table locked for too long. Try again when \
         the database is less busy"
    )]
    SlowMigration(&'static str),
    #[error(
        "a running cluster already uses this database. To join it, give this node the same `peers` as the others; \
         to replace it, stop it first; for a separate broker, use a separate database"
    )]
    InUse,
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("the database rejected a statement: {0}")]
    Rejected(String),
    #[error("the database rejected a statement's data: {0}")]
    DataRejected(String),
    #[error("the database warned, so a commit may not have reached the standby: {0}")]
    Warned(String),
    #[error("the server is no longer the database's primary")]
    PrimaryChanged,
    #[error("the database did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("a stored row cannot be read: {0}")]
    Damaged(String),
    #[error("the fence of the queue is out of date, or the queue is not in the database")]
    NotOwner,
    #[error("the queue's count and its rows disagree")]
    Miscounted,
}

/// `None` if the error did not come from PostgreSQL.
pub(crate) fn sqlstate(error: &sqlx::Error) -> Option<Cow<'_, str>> {
    error.as_database_error()?.code()
}

/// Keeps the main text only: PostgreSQL's details can quote a row.
impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::from(&error)
    }
}

impl From<&sqlx::Error> for StoreError {
    fn from(error: &sqlx::Error) -> Self {
        let cause = error.as_database_error();
        match cause.and_then(|cause| cause.try_downcast_ref::<PgDatabaseError>()) {
            Some(cause) => Self::classified(cause.severity(), cause.code(), error.to_string()),
            None => Self::Failed(error.to_string()),
        }
    }
}

impl StoreError {
    fn classified(severity: PgSeverity, code: &str, text: String) -> Self {
        // The statement may have committed, as when the session is lost without a word.
        let ends_session = matches!(severity, PgSeverity::Fatal | PgSeverity::Panic);
        let class = code.get(..2).unwrap_or_default();
        if ends_session || code == INTERNAL_ERROR || PASSING_CLASSES.contains(&class) {
            Self::Failed(text)
        } else if DATA_CLASSES.contains(&class) {
            Self::DataRejected(text)
        } else {
            Self::Rejected(text)
        }
    }

    /// Whether the same call may succeed later, with nothing changed but the database's health.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::Failed(_)
                | Self::Warned(_)
                | Self::PrimaryChanged
                | Self::TimedOut(_)
        )
    }

    pub fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_ends_the_session_may_pass_whatever_its_code() {
        // A missing privilege, which is also what a write to a read-only file system gets.
        let may_pass =
            |severity| StoreError::classified(severity, "42501", String::new()).may_pass();
        assert!(may_pass(PgSeverity::Panic) && may_pass(PgSeverity::Fatal));
        assert!(!may_pass(PgSeverity::Error));
    }
}
