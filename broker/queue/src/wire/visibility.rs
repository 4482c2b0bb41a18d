//! For clients without a connection. What they take is invisible for a time, and they name it by its id, at any node.

use std::time::Duration;

use postern_protocol::{KeyDigest, MessageId};
use serde::{Deserialize, Serialize};

use crate::Seq;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Poll {
    pub limit: u32,
    /// One message may go beyond this.
    pub max_bytes: u32,
    /// How long each message stays invisible.
    pub visibility: Duration,
    /// How long its client means to wait.
    pub patience: Duration,
    /// It was waiting under an attachment that has been lost.
    pub is_resumed: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct VisibilityRequest {
    pub id: MessageId,
    pub act: VisibilityAction,
    /// Where a search has found the message.
    pub found: Option<Seq>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum VisibilityAction {
    Ack,
    Nack {
        delay: Option<Duration>,
        /// As of the delivery that failed. With them, a nack counts once, and even if the message is visible again.
        failures: Option<u32>,
        /// Is remembered with the nack, which does nothing if it has been seen.
        key: Option<KeyDigest>,
    },
    Extend(Duration),
}

impl VisibilityAction {
    pub fn key(self) -> Option<KeyDigest> {
        match self {
            Self::Nack { key, .. } => key,
            Self::Ack | Self::Extend(_) => None,
        }
    }
}
