//! The token that goes through the session with each request.

use postern_protocol::Message;

/// What the answer to a pipelined method will need.
pub enum Awaited {
    Nothing,
    Publish {
        sequence: Option<u64>,
        to_return: Option<Message>,
    },
    Consume {
        tag: String,
        no_wait: bool,
    },
    Cancel(String),
    Get,
    Commit,
}

impl Awaited {
    pub fn is_mandatory(&self) -> bool {
        matches!(
            self,
            Self::Publish {
                to_return: Some(_),
                ..
            }
        )
    }
}
