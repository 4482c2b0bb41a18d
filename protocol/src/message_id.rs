//! A message's id, which is written as a UUID.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::fmt::Hyphenated;
use uuid::{Builder, Uuid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId(pub(crate) u128);

impl MessageId {
    /// Where it stands in a stored message's properties.
    pub const AT: usize = crate::message::ID_AT;

    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<Hyphenated>()
            .ok()
            .map(|uuid| Self(uuid.into_uuid().as_u128()))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// A version 4 UUID. One that is so already keeps its bits.
    pub fn from_random(bits: u128) -> Self {
        Self(
            Builder::from_random_bytes(bits.to_be_bytes())
                .into_uuid()
                .as_u128(),
        )
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_u128(self.0).fmt(formatter)
    }
}
