//! A large body is stored apart from its message's row, in parts, and only once however many rows hold the message.

use postern_protocol::Message;

/// With its key, a part fills a page. What is left over stays in each row of the message.
pub const PART_BYTES: usize = 8104;

pub fn bytes_in_parts(message: &Message) -> usize {
    message.body().len() / PART_BYTES * PART_BYTES
}

/// What the database must write to hold a message in this many rows.
pub fn bytes_to_write(message: &Message, rows: usize) -> usize {
    let in_parts = bytes_in_parts(message);
    let new_parts = message.stored_body().map_or(in_parts, |_| 0);
    new_parts + rows * (message.size() - in_parts)
}
