//! What a queue reports about itself.

use std::ops::AddAssign;

use postern_protocol::Timestamp;

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueStats {
    /// False while the queue is being loaded, when `levels` are the last known.
    pub is_serving: bool,
    pub levels: Levels,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    pub ready: u64,
    pub unacked: u64,
    pub dead: u64,
    pub bytes: u64,
    pub consumers: u64,
    pub oldest: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub published: u64,
    pub delivered: u64,
    pub redelivered: u64,
    pub acked: u64,
    pub discarded: u64,
    pub dead_lettered: u64,
    /// The dead letters that fitted no consumer's frames.
    pub too_large: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        self.published += more.published;
        self.delivered += more.delivered;
        self.redelivered += more.redelivered;
        self.acked += more.acked;
        self.discarded += more.discarded;
        self.dead_lettered += more.dead_lettered;
        self.too_large += more.too_large;
    }
}
