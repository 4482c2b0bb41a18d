//! Where a direct reply goes. Clients see it as a routing key.

use std::fmt;

use postern_catalog::NodeId;
use serde::{Deserialize, Serialize};

/// What a client consumes from to get direct replies. Each address starts with it.
pub const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReplyAddress {
    vhost: String,
    pub node: NodeId,
    /// Random, since whoever knows it can reply.
    token: [u64; 2],
}

impl ReplyAddress {
    pub fn generate(vhost: &str, node: NodeId) -> Self {
        Self {
            vhost: vhost.to_owned(),
            node,
            token: postern_seams::secret(),
        }
    }

    pub fn parse(vhost: &str, name: &str) -> Option<Self> {
        let rest = name.strip_prefix(REPLY_QUEUE)?.strip_prefix('.')?;
        let (node, token) = rest.split_once('.')?;
        let token = u128::from_str_radix(token, 16).ok()?;
        Some(Self {
            vhost: vhost.to_owned(),
            node: node.parse().ok()?,
            token: [(token >> 64) as u64, token as u64],
        })
    }
}

impl fmt::Display for ReplyAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [high, low] = self.token;
        let node = self.node;
        write!(formatter, "{REPLY_QUEUE}.{node}.{high:016x}{low:016x}")
    }
}
