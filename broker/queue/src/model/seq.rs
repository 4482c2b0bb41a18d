//! A message's number in its queue.

/// The top bits are its priority, so the primary key orders each priority.
pub type Seq = u64;

pub(super) const PRIORITY_SHIFT: u32 = 55;

pub fn priority_of(seq: Seq) -> u8 {
    (seq >> PRIORITY_SHIFT) as u8
}
