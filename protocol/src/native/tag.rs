//! The tags by which a client names a delivery or a consumer.

use std::fmt;

/// A delivery or consumer tag. It names its connection, so that another connection's tag never matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub connection: u64,
    pub number: u64,
}

impl Tag {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (connection, number) = text.split_once('.')?;
        Some(Self {
            connection: u64::from_str_radix(connection, 16).ok()?,
            number: number.parse().ok()?,
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}.{}", self.connection, self.number)
    }
}
