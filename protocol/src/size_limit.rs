//! Which messages a consumer can be sent, for those who need not know its protocol.

use serde::{Deserialize, Serialize};

use crate::Message;
use crate::native::FrameLimit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SizeLimit(pub FrameLimit);

impl SizeLimit {
    pub fn admits(self, message: &Message) -> bool {
        self.0.admits(message)
    }

    /// No larger body is admitted.
    pub fn max_bytes(self) -> usize {
        self.0.max_size
    }
}
