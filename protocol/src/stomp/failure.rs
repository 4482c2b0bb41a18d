//! What an ERROR frame says.

use std::fmt::Display;

/// The cause never quotes a password or a body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    /// The header `message`, in RabbitMQ's words.
    pub summary: String,
    pub cause: String,
}

impl Failure {
    pub fn new(summary: &str, cause: impl Display) -> Self {
        Self {
            summary: summary.to_owned(),
            cause: cause.to_string(),
        }
    }

    pub fn bad_frame(cause: impl Display) -> Self {
        Self::new("Bad frame", cause)
    }

    pub fn invalid_header(name: &str, rule: impl Display) -> Self {
        Self::new(
            "Invalid header",
            format_args!("the header {name} must be {rule}"),
        )
    }
}
