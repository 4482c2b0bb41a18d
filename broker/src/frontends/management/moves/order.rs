//! A move as a request gives it, and the rights that it needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_catalog::{MoveOrder, MoveTarget, Queue, Selection};
use postern_protocol::filter::{Matcher, MessageFilter};
use postern_queue::{Location, Seq};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admin::{Browser, MessageTools, confine};
use crate::frontends::management::caller::Caller;
use crate::frontends::management::exchanges::real_name;
use crate::frontends::management::messages::location;
use crate::frontends::web::ApiError;
use crate::session::auth::ContentRight;

const MAX_POSITIONS: usize = 1000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMove {
    pub vhost: String,
    pub queue: String,
    /// By default, `vhost`.
    pub to_vhost: Option<String>,
    pub to_queue: Option<String>,
    pub to_exchange: Option<String>,
    /// With an exchange. Without it, each message is routed by the keys that it carries.
    pub routing_key: Option<String>,
    /// Replays each message to the queue in which it died.
    #[serde(default)]
    pub to_origin: bool,
    /// Deletes the messages.
    #[serde(default)]
    pub delete: bool,
    #[serde(default)]
    pub from: MovedFrom,
    /// Only these, as browsing gives them; at most 1,000.
    pub positions: Option<Vec<String>>,
    /// Only those that match.
    pub filter: Option<MessageFilter>,
    /// The filter sees real values, which needs messages.read.unmasked.
    #[serde(default)]
    pub unmask: bool,
    /// Go on even if a full queue then drops or dead-letters its oldest messages.
    #[serde(default)]
    pub may_drop: bool,
    /// From a dry run. Messages that have come since then stay.
    pub as_of: Option<String>,
    /// For the audit trail. A dry run needs none.
    #[serde(default)]
    pub reason: String,
    /// By default, a random one.
    pub name: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MovedFrom {
    #[default]
    Ready,
    Dead,
}

impl NewMove {
    pub fn target_vhost(&self) -> &str {
        self.to_vhost.as_deref().unwrap_or(&self.vhost)
    }

    pub async fn order(
        &self,
        caller: &Caller,
        tools: &Arc<MessageTools>,
    ) -> Result<(Browser, MoveOrder), ApiError> {
        let mut client = caller.client(&self.vhost)?;
        let target = self.target(caller)?;
        let source = Browser::open(tools, &mut client, &self.queue)?;
        let selection = self.selection(caller, &source.queue)?;
        let mut order = source.order_move(&caller.login, target, selection).await?;
        if let Some(as_of) = &self.as_of {
            order = confine(order, as_of)
                .ok_or_else(|| ApiError::bad("as_of must be the value that a dry run returned"))?;
        }
        Ok((
            source,
            MoveOrder {
                may_drop: self.may_drop,
                ..order
            },
        ))
    }

    /// The action and its detail, for the audit trail. A filter's values may be parts of messages, and are left out.
    pub fn describe(&self, order: &MoveOrder) -> (&'static str, String) {
        let chosen = match (&self.filter, self.unmask) {
            (Some(_), true) => "those that match a filter on real values, of ",
            (Some(_), false) => "those that match a filter, of ",
            (None, _) => "",
        };
        let dead = if self.from == MovedFrom::Dead {
            " dead"
        } else {
            ""
        };
        let to = |kind: &str, name: &String| {
            format!(" to {kind} {name:?} in vhost {:?}", self.target_vhost())
        };
        let target = self
            .to_queue
            .as_ref()
            .map(|name| to("queue", name))
            .or(self.to_exchange.as_ref().map(|name| to("exchange", name)));
        let target = target
            .or(self
                .to_origin
                .then(|| " back to where they died".to_owned()))
            .unwrap_or_default();
        let dropping = if self.may_drop {
            ", even if a full queue drops others"
        } else {
            ""
        };
        let action = if self.delete {
            "message.delete"
        } else {
            "move.start"
        };
        (
            action,
            format!("{chosen}{}{dead}{target}{dropping}", order.total),
        )
    }

    fn target(&self, caller: &Caller) -> Result<MoveTarget, ApiError> {
        let mut client = caller.client(self.target_vhost())?;
        let stays_in_vhost = self.target_vhost() == self.vhost;
        match (
            &self.to_queue,
            &self.to_exchange,
            &self.routing_key,
            self.to_origin,
            self.delete,
        ) {
            (Some(name), None, None, false, false) if *name == self.queue && stays_in_vhost => {
                Err(ApiError::bad("a queue cannot be moved to itself"))
            }
            (Some(name), None, None, false, false) => Ok(client.queue_as_target(name)?),
            (None, Some(_), Some(key), ..) if key.len() > 255 => {
                Err(ApiError::bad("routing_key must take at most 255 bytes"))
            }
            (None, Some(name), key, false, false) => {
                Ok(client.exchange_as_target(real_name(name), key.clone())?)
            }
            (None, None, None, true, false) if stays_in_vhost => {
                Ok(client.check_publish("").map(|()| MoveTarget::Origin)?)
            }
            (None, None, None, false, true) if stays_in_vhost => Ok(MoveTarget::Nowhere),
            _ => Err(ApiError::bad(
                "give either to_queue, to_exchange (optionally with routing_key), to_origin or \
                 delete, and only one of them; to_vhost is allowed only with to_queue or to_exchange",
            )),
        }
    }

    fn selection(&self, caller: &Caller, source: &Queue) -> Result<Selection, ApiError> {
        let sees_unmasked = self.unmask && self.filter.is_some();
        let needed = [
            (
                self.filter.is_some() || self.positions.is_some(),
                ContentRight::Browse,
            ),
            (self.delete, ContentRight::Read),
            (sees_unmasked, ContentRight::ReadUnmasked),
        ];
        if let Some((_, right)) = needed.into_iter().rfind(|(is_needed, _)| *is_needed) {
            caller.check_content_right(right, source)?;
        }
        self.filter.as_ref().map(Matcher::new).transpose()?;
        Ok(Selection {
            is_of_dead: self.from == MovedFrom::Dead,
            seqs: self
                .positions
                .as_deref()
                .map(|positions| self.seqs_at(positions))
                .transpose()?,
            filter: self.filter.clone(),
            sees_unmasked,
        })
    }

    fn seqs_at(&self, positions: &[String]) -> Result<BTreeSet<Seq>, ApiError> {
        if positions.len() > MAX_POSITIONS {
            return Err(ApiError::BadRequest(format!(
                "there may be at most {MAX_POSITIONS} positions; use a filter for more"
            )));
        }
        let seq_at = |position: &String| match (location(position), self.from) {
            (Some(Location::Queued(seq)), MovedFrom::Ready)
            | (Some(Location::Dead(seq)), MovedFrom::Dead) => Ok(seq),
            _ => Err(ApiError::bad(
                "positions must refer to ready messages, or to dead messages if \"from\" is \"dead\"",
            )),
        };
        positions.iter().map(seq_at).collect()
    }
}
