//! Policies, which give settings to whatever their patterns match.

use std::collections::BTreeMap;

use postern_protocol::Table;
use serde::{Deserialize, Serialize};

use crate::{Id, Pattern};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub vhost: String,
    pub name: String,
    pub pattern: Pattern,
    pub applies_to: Scope,
    pub priority: i64,
    pub definition: Table,
}

/// By RabbitMQ's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
    Streams,
}

/// Policies by name.
pub type Policies = BTreeMap<String, (Id, Policy)>;
