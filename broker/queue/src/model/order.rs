//! What is known of a message in a queue that keeps each key's messages in order.

use postern_protocol::{OrderKey, Timestamp};
use serde::{Deserialize, Serialize};

use super::seq::Seq;

/// The default is that of a message without a key. Stored by position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub key: Option<OrderKey>,
    /// A message with a key backs off in its place, until this time.
    pub retry_at: Timestamp,
}

/// A message that holds up its key, since it has failed or has long been unsettled.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StuckKey {
    pub key: OrderKey,
    pub seq: Seq,
    pub failures: u32,
    /// Set while a consumer holds it.
    pub delivered_at: Option<Timestamp>,
    /// Set while it backs off.
    pub retry_at: Option<Timestamp>,
}
