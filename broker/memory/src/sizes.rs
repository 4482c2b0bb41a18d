//! The sizes from which a message counts as large.

use postern_protocol::Message;

/// What is no larger never waits for memory, and so never behind a large message.
pub const SMALL_BYTES: usize = 64 << 10;
/// The most that a consumer is sent ahead of its socket. A larger message never waits in memory for a consumer.
pub const MAX_CREDIT: usize = 512 << 10;

pub fn is_large(message: &Message) -> bool {
    message.size() > SMALL_BYTES
}
