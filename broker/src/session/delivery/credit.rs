//! How far a consumer's deliveries may run ahead of its socket.

use postern_memory::{SMALL_BYTES, Share};

/// Credit grows from this as the client reads, so that idle consumers hold little of the node's budget.
const FIRST_CREDIT: usize = 64 << 10;

pub struct Credit {
    /// Holds twice the credit, since the last message may be as large again.
    share: Share,
    /// What has been passed on, and its queue has not been given back yet.
    owed: usize,
    /// The memory of the deliveries that wait in the session.
    waiting: usize,
}

impl Credit {
    pub fn new(mut share: Share) -> Self {
        share.hold(share.limit().min(2 * FIRST_CREDIT));
        Self {
            share,
            owed: 0,
            waiting: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.share.held() / 2
    }

    /// A larger message needs memory of its own to be written.
    pub fn largest_covered(&self) -> usize {
        self.bytes().max(SMALL_BYTES)
    }

    /// Returns false if the delivery is beyond the credit, as a broadcast can be.
    pub fn try_cover(&mut self, bytes: usize) -> bool {
        let fits = self.waiting + bytes <= self.bytes() + self.largest_covered();
        if fits {
            self.waiting += bytes;
        }
        fits
    }

    pub fn uncover(&mut self, bytes: usize) {
        self.waiting -= bytes;
    }

    /// Returns the credit to send to the queue, once enough has gathered. The whole then follows the budget.
    pub fn earn(&mut self, bytes: usize) -> Option<usize> {
        self.owed += bytes;
        let before = self.bytes();
        if self.owed < before / 4 {
            return None;
        }
        let owed = std::mem::take(&mut self.owed);
        let after = (self.share.limit() / 2).clamp(before.saturating_sub(owed), before + owed);
        self.share.hold(2 * after);
        Some(owed + after - before)
    }

    /// The next owner starts from the whole credit, and is owed none.
    pub fn start_again(&mut self) {
        self.owed = 0;
        self.waiting = 0;
    }
}

#[cfg(test)]
mod tests {
    use postern_memory::Budget;

    use super::*;

    #[test]
    fn the_queue_is_given_exactly_the_credit_as_that_grows_and_shrinks() {
        let budget = Budget::new(4 << 20, 32 << 10..=1 << 20);
        let (mut credit, mut others) = (Credit::new(budget.share()), budget.share());
        let mut at_queue = credit.bytes();
        for (held_by_others, expected) in [(0, 512 << 10), (4 << 20, 16 << 10)] {
            others.hold(held_by_others);
            for _ in 0..2000 {
                at_queue = at_queue - 1000 + credit.earn(1000).unwrap_or(0);
                assert_eq!(at_queue + credit.owed, credit.bytes());
            }
            assert_eq!(credit.bytes(), expected);
        }
    }
}
