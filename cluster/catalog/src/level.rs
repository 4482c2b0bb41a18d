//! The level of a cluster, and how high each member lets it rise.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The commands and formats that a cluster may use. It rises once every member can read the next, and never falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Level(pub u32);

impl Level {
    pub const FIRST: Self = Self(1);
}

/// That of whatever was stored before there were levels.
impl Default for Level {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// What a node tells the others of its release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeRelease {
    pub version: String,
    pub highest_level: Level,
}
