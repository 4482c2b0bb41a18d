//! A count of messages, and of the bytes in their bodies.

use std::ops::{Add, AddAssign, SubAssign};

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn new(messages: u64, bytes: u64) -> Self {
        Self { messages, bytes }
    }

    /// Without this many messages of the average size.
    pub fn less(self, count: u64) -> Self {
        match self.messages.saturating_sub(count) {
            left if left == self.messages => self,
            left => Self::new(left, self.bytes / self.messages * left),
        }
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self::new(self.messages + more.messages, self.bytes + more.bytes)
    }
}

/// Counts one message with a body of this size.
impl AddAssign<u32> for Tally {
    fn add_assign(&mut self, size: u32) {
        *self = *self + Self::new(1, size.into());
    }
}

impl SubAssign<u32> for Tally {
    fn sub_assign(&mut self, size: u32) {
        self.messages = self.messages.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(size.into());
    }
}
