//! How much a queue holds at one moment.

use std::ops::Add;

use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    pub ready: u64,
    pub unacked: u64,
    pub delayed: u64,
    pub dead: u64,
    pub bytes: u64,
    /// Those of them that count towards a queue's length limit.
    pub ready_bytes: u64,
    pub consumers: u64,
    pub oldest: Option<Timestamp>,
}

impl Levels {
    /// In whatever state.
    pub fn messages(&self) -> u64 {
        self.ready + self.unacked + self.delayed + self.dead
    }
}

impl Add for Levels {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            ready: self.ready + more.ready,
            unacked: self.unacked + more.unacked,
            delayed: self.delayed + more.delayed,
            dead: self.dead + more.dead,
            bytes: self.bytes + more.bytes,
            ready_bytes: self.ready_bytes + more.ready_bytes,
            consumers: self.consumers + more.consumers,
            oldest: self.oldest.into_iter().chain(more.oldest).min(),
        }
    }
}
