//! Why an operator's request was not carried out.

use postern_catalog::Refusal;

use crate::session::SessionError;

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error("{0}")]
    InvalidImport(String),
    #[error("{0}")]
    OverQuota(Refusal),
    #[error("the import was cut short")]
    ImportCutShort,
    #[error("the file is imported in part; import it again: {0}")]
    PartialImport(String),
}

/// Why something cannot be created.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(String),
    /// RabbitMQ would take it, so an import goes on without it.
    #[error("{0}")]
    Unsupported(String),
}

impl Fault {
    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }
}
