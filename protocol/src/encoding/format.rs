//! The two encodings, and the ways in which input can fail to be either.

use serde::{Deserialize, Serialize};

/// How deeply a frame may nest arrays and objects.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    #[default]
    Json,
    MessagePack,
}

impl Encoding {
    pub fn parse(name: &str) -> Option<Self> {
        let all = [Self::Json, Self::MessagePack];
        all.into_iter().find(|encoding| encoding.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::MessagePack => "msgpack",
        }
    }
}

/// Never quotes the input, which may hold a password or a body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("it is not valid UTF-8 (at byte {0})")]
    NotUtf8(usize),
    #[error("it is not valid JSON (at line {line}, column {column})")]
    NotJson { line: usize, column: usize },
    #[error("it is not one complete MessagePack value without extension types")]
    NotMessagePack,
    #[error("it nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
}
