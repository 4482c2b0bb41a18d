//! A receipt names a delivered message to `postern.ack`, which reads the same layout.
//!
//! | Bytes | Field |
//! |---|---|
//! | 8, 8 | the queue's id, the message's seq |
//! | 16, 8 | the message's id, its [source](source_of) |
//! | 8 | when it was delivered |
//! | 16 | the start of the SHA-256 of the key and all the above |
//!
//! The length is fixed and the digest is cut, so a plain hash is a sound signature. HMAC would need an extension in SQL.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::death::FIRST_QUEUE;
use crate::ordering::short_digest;
use crate::{Message, Timestamp, Value};

pub const RECEIPT_HEADER: &str = "x-receipt";

/// The database's secret.
#[derive(Clone, Copy)]
pub struct ReceiptKey(pub [u8; 32]);

/// Written in hexadecimal.
#[derive(Clone, Copy)]
pub struct Receipt([u8; 64]);

impl ReceiptKey {
    /// `queue` is an id and a name.
    pub fn sign(
        &self,
        queue: (u64, &str),
        seq: u64,
        message: &Message,
        delivered_at: Timestamp,
    ) -> Receipt {
        let signed = [
            &queue.0.to_be_bytes()[..],
            &seq.to_be_bytes(),
            &message.id().to_bytes(),
            &source_of(message, queue.1).to_be_bytes(),
            &delivered_at.0.to_be_bytes(),
        ]
        .concat();
        let signature = Sha256::new()
            .chain_update(self.0)
            .chain_update(&signed)
            .finalize();
        let whole = [&signed[..], &signature[..]].concat();
        Receipt(std::array::from_fn(|index| whole[index]))
    }
}

/// Tells apart the copies of one publish that have died in different queues, and now share this one. It is 0 for a
/// message that has never died or that first died here, so a message stays the same when it comes back.
pub fn source_of(message: &Message, queue: &str) -> u64 {
    if !message.has_died() {
        return 0;
    }
    let headers = message.headers();
    let first = headers.get(FIRST_QUEUE).and_then(Value::as_text);
    first
        .filter(|first| *first != queue)
        .map_or(0, |first| short_digest(first.as_bytes()))
}

impl fmt::Display for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}
