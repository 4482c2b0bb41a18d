//! What a queue counts as it works.

use std::ops::AddAssign;

use super::Delivery;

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
