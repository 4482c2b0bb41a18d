//! How much a vhost or a user may have, over the whole cluster.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// By RabbitMQ's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    #[serde(rename = "max-connections")]
    Connections,
    #[serde(rename = "max-channels")]
    Channels,
    #[serde(rename = "max-queues")]
    Queues,
}

impl Limit {
    pub fn name(self) -> &'static str {
        ["max-connections", "max-channels", "max-queues"][self as usize]
    }
}

/// A number below zero limits nothing.
pub type Limits = BTreeMap<Limit, i64>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limited {
    Vhost(String),
    User(String),
}

impl Limited {
    pub fn kinds_of_limit(&self) -> [Limit; 2] {
        match self {
            Self::Vhost(_) => [Limit::Connections, Limit::Queues],
            Self::User(_) => [Limit::Connections, Limit::Channels],
        }
    }
}

impl fmt::Display for Limited {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vhost(name) => write!(formatter, "vhost {name:?}"),
            Self::User(name) => write!(formatter, "user {name:?}"),
        }
    }
}
