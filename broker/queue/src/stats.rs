//! What a queue reports about itself.

use std::ops::{Add, AddAssign};

use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

use super::Delivery;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    pub ready: u64,
    pub unacked: u64,
    pub delayed: u64,
    pub dead: u64,
    pub bytes: u64,
    pub consumers: u64,
    pub oldest: Option<Timestamp>,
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
            consumers: self.consumers + more.consumers,
            oldest: self.oldest.into_iter().chain(more.oldest).min(),
        }
    }
}

macro_rules! totals {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Totals {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl AddAssign for Totals {
            fn add_assign(&mut self, more: Self) {
                $(self.$name += more.$name;)*
            }
        }
    };
}

totals! {
    published,
    /// Turned away by a full queue.
    refused,
    deduplicated,
    broadcasts,
    missed_broadcasts,
    delivered,
    redelivered,
    acked,
    dead_lettered,
    /// Handed to other queues by an operator.
    moved,
    /// The dead letters that fitted no consumer's frames.
    too_large,
    /// This and the next four are gone for good.
    discarded,
    expired,
    overflowed,
    purged,
    /// Removed by a stream's retention.
    outlived,
}

impl Totals {
    pub fn count_delivery(&mut self, delivery: &Delivery) {
        self.delivered += 1;
        self.redelivered += u64::from(delivery.redelivered);
    }
}
