//! A message's id, which is written as a UUID.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::fmt::Hyphenated;
use uuid::{Builder, Uuid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId(pub(crate) u128);

impl MessageId {
    /// The offset of the id in a stored message's properties.
    pub const AT: usize = 3;

    pub fn parse(text: &str) -> Option<Self> {
        let uuid = text.parse::<Hyphenated>().ok()?.into_uuid();
        Some(Self(uuid.as_u128()))
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// Makes a version 4 UUID. Bits that are one already stay as they are.
    pub fn from_random(bits: u128) -> Self {
        let uuid = Builder::from_random_bytes(bits.to_be_bytes()).into_uuid();
        Self(uuid.as_u128())
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_u128(self.0).fmt(formatter)
    }
}
