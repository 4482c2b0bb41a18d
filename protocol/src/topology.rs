//! The rules for names, and the types of exchange, which every protocol shares.

use serde::{Deserialize, Serialize};

use crate::{InvalidArgument, Value};

pub const MAX_NAME_CHARS: usize = 255;
/// Starts the names that only the broker may give.
pub const RESERVED_PREFIX: &str = "amq.";
/// Stands for the exchange with the empty name, in permissions and in URLs.
pub const DEFAULT_EXCHANGE: &str = "amq.default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("must not be blank")]
    Blank,
    #[error("must be at most {0} characters")]
    TooLong(usize),
    #[error("must not contain a NUL character")]
    Nul,
}

/// Trims a name and checks what is left.
pub fn clean_name(name: &str, max_chars: usize) -> Result<&str, NameError> {
    match name.trim() {
        "" => Err(NameError::Blank),
        trimmed => check_text(trimmed, max_chars).map(|()| trimmed),
    }
}

pub(crate) fn check_text(text: &str, max_chars: usize) -> Result<(), NameError> {
    if text.len() > max_chars && text.chars().count() > max_chars {
        Err(NameError::TooLong(max_chars))
    } else if text.contains('\0') {
        Err(NameError::Nul)
    } else {
        Ok(())
    }
}

/// Reads an argument whose value names a queue, an exchange or a header.
pub(crate) fn name(value: &Value) -> Result<String, String> {
    match value.as_text() {
        Some(text) if check_text(text, MAX_NAME_CHARS).is_ok() => Ok(text.to_owned()),
        _ => Err(format!("a string of at most {MAX_NAME_CHARS} characters")),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExchangeKind {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
    DelayedMessage,
}

impl ExchangeKind {
    /// Those that route by themselves.
    pub(crate) const ROUTING: [Self; 5] = [
        Self::Direct,
        Self::Fanout,
        Self::Topic,
        Self::Headers,
        Self::ConsistentHash,
    ];

    pub fn parse(name: &str) -> Option<Self> {
        let mut kinds = Self::ROUTING.into_iter().chain([Self::DelayedMessage]);
        kinds.find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
            Self::DelayedMessage => "x-delayed-message",
        }
    }
}

/// For a queue or an exchange that a client would create.
pub fn check_unreserved(name: &str) -> Result<(), InvalidArgument> {
    if name.starts_with(RESERVED_PREFIX) {
        let rule = format!("free of the prefix {RESERVED_PREFIX:?}, which is the broker's");
        return Err(InvalidArgument::new("name", rule));
    }
    Ok(())
}
