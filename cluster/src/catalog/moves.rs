//! The moves that are under way.

use serde::{Deserialize, Serialize};

use crate::QueueId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MoveTarget {
    Queue(QueueId),
    Exchange {
        vhost: String,
        name: String,
        /// `None` routes each message by the keys that it carries.
        routing_key: Option<String>,
    },
}
