//! The catalog as the database keeps it: one record per durable object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    ApiKey, Binding, ContentGrant, Exchange, GlobalParameter, Grant, Id, KeyHash, Logouts,
    MaskingRule, Move, Policy, Queue, Schedule, TopicGrant, User, VhostSettings,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    Vhost(String),
    User(User),
    Grant(Grant),
    Exchange(Exchange),
    Binding(Arc<Binding>),
    Queue(Arc<Queue>),
    Policy(Policy),
    /// These two are there for SQL to see. The next founding removes them, and clears such a queue's rows.
    TransientQueue(Arc<Queue>),
    TransientExchange(Exchange),
    /// The only licence to delete a queue's rows.
    DeletedQueue,
    AdministratorCreated,
    ApiKey(ApiKey),
    MaskingRule(MaskingRule),
    ContentGrant(ContentGrant),
    Move(Box<Move>),
    /// In place of `Vhost`, for one that has any.
    VhostWithSettings(String, VhostSettings),
    TopicGrant(TopicGrant),
    OperatorPolicy(Policy),
    GlobalParameter(GlobalParameter),
    /// In place of the key, under its id.
    RevokedKey(KeyHash),
    Logouts(Logouts),
    Schedule(Arc<Schedule>),
}

/// `None` removes the record.
pub type Change = (Id, Option<Record>);

impl Record {
    pub(crate) fn for_vhost(name: String, settings: VhostSettings) -> Self {
        if settings == VhostSettings::default() {
            Self::Vhost(name)
        } else {
            Self::VhostWithSettings(name, settings)
        }
    }

    pub(crate) fn for_queue(queue: &Arc<Queue>) -> Self {
        if queue.is_durable() {
            Self::Queue(queue.clone())
        } else {
            Self::TransientQueue(queue.clone())
        }
    }

    pub(crate) fn for_exchange(exchange: &Exchange) -> Self {
        if exchange.options.durable {
            Self::Exchange(exchange.clone())
        } else {
            Self::TransientExchange(exchange.clone())
        }
    }

    pub fn is_live_queue(&self) -> bool {
        matches!(self, Self::Queue(_) | Self::TransientQueue(_))
    }
}
