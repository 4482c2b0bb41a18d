//! Works out where each message of a batch goes, and where the move must stop. It changes nothing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::Bytes;
use postern_catalog::{MoveOrder, MoveTarget, QueueId};
use postern_protocol::Message;
use postern_protocol::death::LastDeath;
use postern_protocol::filter::Matcher;
use postern_queue::{
    Answer, Capacity, Departure, Listed, Location, MAX_COPY_BYTES, Operation, ReturnAddress, Seq,
    priority_of,
};
use postern_routing::Destinations;

use crate::admin::{Browser, Viewer, counted};
use crate::session::SessionError;

/// Bounds the rows that a wide fan-out makes of a batch.
const MAX_COPIES: usize = 16_384;

/// Why the next message cannot go.
pub enum Obstacle {
    Masked(String),
    Unroutable,
    NoDestination,
    Full(QueueId),
}

#[derive(Default)]
pub struct BatchPlan {
    pub departures: Vec<Departure>,
    /// The last message that has been dealt with.
    pub last: Option<Seq>,
    /// How many a replay passes over, since they have no queue to go back to.
    pub without_origin: u64,
    pub obstacle: Option<Obstacle>,
}

pub struct Planner {
    pub source: Browser,
    pub id: u64,
    pub order: MoveOrder,
    matcher: Option<Matcher>,
    /// What each destination can still take, once all that has been planned has arrived.
    capacities: BTreeMap<QueueId, Capacity>,
}

impl Planner {
    pub fn new(source: Browser, id: u64, order: MoveOrder) -> Result<Self, SessionError> {
        let matcher = order
            .selection
            .filter
            .as_ref()
            .map(Matcher::new)
            .transpose()?;
        Ok(Self {
            source,
            id,
            order,
            matcher,
            capacities: BTreeMap::new(),
        })
    }

    /// For when all that was planned has arrived.
    pub fn forget_capacities(&mut self) {
        self.capacities.clear();
    }

    /// `viewer` shows the messages to the filter.
    pub async fn plan(&mut self, batch: &[Listed], viewer: &mut Viewer) -> BatchPlan {
        let mut plan = BatchPlan::default();
        let chosen = Vec::from_iter(batch.iter().filter(|listed| self.chooses(listed, viewer)));
        let Some(routed) = self.route(&chosen).await else {
            return BatchPlan {
                obstacle: Some(Obstacle::NoDestination),
                ..plan
            };
        };
        let masks = self.source.masks();
        let (mut copies, mut bytes) = (0, 0);
        for (listed, (message, queues)) in chosen.into_iter().zip(routed) {
            if copies >= MAX_COPIES || bytes >= MAX_COPY_BYTES {
                return plan;
            }
            let rules = masks.on_message(&self.source.queue.name, &listed.message);
            let admitted = match (rules.first(), &self.order.target) {
                (_, MoveTarget::Origin) if queues.is_empty() => {
                    plan.without_origin += 1;
                    plan.last = Some(seq_of(listed));
                    continue;
                }
                (Some((_, rule)), _) if !self.order.takes_masked => {
                    Err(Obstacle::Masked(rule.name.clone()))
                }
                (_, MoveTarget::Exchange { .. }) if queues.is_empty() => Err(Obstacle::Unroutable),
                _ => self.reserve(&queues, message.body().len() as u64).await,
            };
            let is_displacing = match admitted {
                Ok(is_displacing) => is_displacing,
                Err(obstacle) => {
                    return BatchPlan {
                        obstacle: Some(obstacle),
                        ..plan
                    };
                }
            };
            copies += queues.len();
            bytes += queues.len() * message.size();
            let message = masks.stamp(&self.source.queue.name, &listed.message, message);
            plan.last = Some(seq_of(listed));
            plan.departures.push(Departure {
                seq: seq_of(listed),
                queues: queues.to_vec(),
                is_displacing,
                properties: Bytes::copy_from_slice(message.properties()),
                return_address: self.return_address(listed),
            });
        }
        BatchPlan {
            last: batch.last().map(seq_of),
            ..plan
        }
    }

    pub fn explain(&self, obstacle: &Obstacle) -> String {
        let catalog = self.source.tools.cluster.catalog();
        match obstacle {
            Obstacle::Masked(rule) => SessionError::Masked(rule.clone()).to_string(),
            Obstacle::Unroutable => "the next message is unroutable: it matches no binding".into(),
            Obstacle::NoDestination => "the destination has been deleted".into(),
            Obstacle::Full(queue) => match catalog.queue(*queue).map(|placed| &placed.queue.name) {
                Some(name) if self.would_drop(obstacle) => format!(
                    "queue {name:?} is full, and would drop its oldest messages for the next"
                ),
                Some(name) => format!("queue {name:?} is full, and refuses the next message"),
                None => "a destination queue has been deleted".into(),
            },
        }
    }

    /// Whether leave to drop messages would clear it.
    pub fn would_drop(&self, obstacle: &Obstacle) -> bool {
        matches!(obstacle, Obstacle::Full(queue) if self.capacities.get(queue).is_some_and(|capacity| capacity.drops))
    }

    fn chooses(&self, listed: &Listed, viewer: &mut Viewer) -> bool {
        let seq = seq_of(listed);
        let is_earlier = |end: &Seq| priority_of(*end) == priority_of(seq) && seq < *end;
        self.order
            .selection
            .seqs
            .as_ref()
            .is_none_or(|seqs| seqs.contains(&seq))
            && self.order.ends.iter().any(is_earlier)
            && self.matcher.as_ref().is_none_or(|matcher| {
                matcher.matches(&listed.message, &viewer.view_listed(listed).contents)
            })
    }

    /// Each message as its queues will get it, and those queues. `None` if the target is gone.
    async fn route(&self, chosen: &[&Listed]) -> Option<Vec<(Message, Destinations)>> {
        let tools = &self.source.tools;
        // Only with a lease is the catalog known to have every binding that has been declared.
        tools.cluster.leased().await;
        let readdressed = |vhost: &str, exchange: Option<&str>, key: Option<&str>| {
            let messages = chosen
                .iter()
                .map(|listed| listed.message.readdressed(exchange, key));
            let is_foreign = vhost != self.source.queue.vhost;
            Vec::from_iter(messages.map(|message| {
                if is_foreign {
                    message.with_foreign_history()
                } else {
                    message
                }
            }))
        };
        Some(match &self.order.target {
            MoveTarget::Nowhere => chosen
                .iter()
                .map(|listed| (listed.message.clone(), Destinations::default()))
                .collect(),
            MoveTarget::Origin => chosen.iter().map(|listed| self.send_home(listed)).collect(),
            MoveTarget::Queue(id) => {
                let queue = tools.cluster.catalog().queue(*id)?.queue.clone();
                let only = Destinations::from([*id]);
                readdressed(&queue.vhost, None, None)
                    .into_iter()
                    .map(|message| (message, only.clone()))
                    .collect()
            }
            MoveTarget::Exchange {
                vhost,
                name,
                routing_key,
            } => {
                let messages = readdressed(vhost, Some(name), routing_key.as_deref());
                let routes = tools.exchanges.route(vhost, name, messages.iter()).await?;
                messages.into_iter().zip(routes).collect()
            }
        })
    }

    fn send_home(
        &self,
        Listed {
            message,
            dead_reason,
            ..
        }: &Listed,
    ) -> (Message, Destinations) {
        let here = &self.source.queue;
        if dead_reason.is_some() {
            return (message.readdressed(None, None), [here.id].into());
        }
        let Some(death) = LastDeath::of(message, &here.name) else {
            return (message.clone(), Destinations::default());
        };
        let catalog = self.source.tools.cluster.catalog();
        let home = catalog
            .queue_named(&here.vhost, &death.queue)
            .filter(|placed| !placed.queue.options.exclusive);
        (
            message.readdressed(Some(&death.exchange), Some(&death.routing_key)),
            home.iter().map(|placed| placed.queue.id).collect(),
        )
    }

    /// Asking first lets what would be refused keep its place. Returns whether the message will push out another.
    async fn reserve(&mut self, queues: &[QueueId], size: u64) -> Result<bool, Obstacle> {
        let owners = &self.source.tools.queues;
        let mut is_displacing = false;
        for &queue in queues {
            let capacity = match self.capacities.entry(queue) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => match owners.ask(queue, Operation::Capacity).await {
                    Some(Answer::Capacity(capacity)) => unknown.insert(capacity),
                    _ => return Err(Obstacle::Full(queue)),
                },
            };
            let is_full = !capacity.fits(size);
            if is_full && !(capacity.drops && self.order.may_drop) {
                return Err(Obstacle::Full(queue));
            }
            is_displacing |= is_full;
            capacity.messages = capacity.messages.saturating_sub(1);
            capacity.bytes = capacity.bytes.saturating_sub(size);
        }
        Ok(is_displacing)
    }

    fn return_address(&self, listed: &Listed) -> ReturnAddress {
        ReturnAddress {
            move_id: self.id,
            source: self.source.queue.id,
            properties: Bytes::copy_from_slice(listed.message.properties()),
            failures: listed.failures,
            expires_at: listed.expires_at,
            refused_by: None,
            may_drop: self.order.may_drop,
        }
    }
}

pub fn explain_passing_over(count: u64) -> String {
    format!(
        "no origin is known, or its queue is gone, for {}, left in place",
        counted(count, "message")
    )
}

fn seq_of(listed: &Listed) -> Seq {
    match listed.location {
        Location::Queued(seq) | Location::Dead(seq) => seq,
        Location::Delayed(_) => Seq::MAX,
    }
}
