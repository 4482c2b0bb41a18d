//! Where a queue's messages are sent over HTTP.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const MAX_WEBHOOKS: usize = 1000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    /// Signs each body.
    pub secret: Option<String>,
    /// The most calls at once.
    pub concurrency: u32,
    /// For each call.
    pub timeout: Duration,
}

/// A URL often holds a secret too.
impl fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Webhook(..)")
    }
}
