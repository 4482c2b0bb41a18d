//! The moves that operators have ordered. How far each has come is in its source's state.

use std::collections::BTreeMap;

use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Catalog, Outcome, Record, Refusal};
use crate::{Id, QueueId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub vhost: String,
    pub name: String,
    pub source: QueueId,
    pub order: MoveOrder,
    /// As they were named at the start.
    pub source_name: String,
    pub target_vhost: String,
    pub target_name: String,
    pub user: String,
    pub reason: String,
    pub started_at: Timestamp,
    pub end: Option<MoveEnd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveOrder {
    pub target: MoveTarget,
    /// Where each priority of the source ended at the start, and how many messages were ready then.
    pub ends: Vec<u64>,
    pub total: u64,
    /// Otherwise it stops at a message that a masking rule covers.
    pub takes_masked: bool,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveEnd {
    pub cause: EndCause,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EndCause {
    Done,
    Cancelled,
    /// It stays listed, with this reason, until someone dismisses it.
    Stopped(String),
}

impl Move {
    pub fn is_listed(&self) -> bool {
        self.end
            .as_ref()
            .is_none_or(|end| matches!(end.cause, EndCause::Stopped(_)))
    }
}

impl Catalog {
    pub(super) fn start_move(&mut self, new: Move) -> Result<Outcome, Refusal> {
        self.queue(new.source).ok_or(Refusal::NoQueue)?;
        match self
            .move_named(&new.vhost, &new.name)
            .map(|(id, known)| (id, known.started_at, known.end.is_none()))
        {
            Some((id, started_at, _)) if started_at == new.started_at => {
                return Ok(Outcome::Existed(id));
            }
            Some((_, _, true)) => return Err(Refusal::MoveUnderWay(new.name)),
            Some((id, ..)) => _ = self.remove(id),
            None => {}
        }
        Ok(self.create(|_| Record::Move(new)))
    }

    /// The first end counts.
    pub(super) fn end_move(&mut self, id: Id, end: MoveEnd) -> Outcome {
        let Some(running) = self.moves.get(&id).filter(|known| known.end.is_none()) else {
            return Outcome::Unchanged;
        };
        self.put(
            id,
            Record::Move(Move {
                end: Some(end),
                ..running.clone()
            }),
        );
        Outcome::Changed
    }

    pub fn moves(&self) -> &BTreeMap<Id, Move> {
        &self.moves
    }

    pub fn move_named(&self, vhost: &str, name: &str) -> Option<(Id, &Move)> {
        self.moves
            .iter()
            .map(|(id, known)| (*id, known))
            .find(|(_, known)| known.vhost == vhost && known.name == name)
    }
}
