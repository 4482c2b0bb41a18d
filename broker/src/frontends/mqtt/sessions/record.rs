//! What the cluster knows of a session, and how that changes with time. All of it is stored by field name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use postern_catalog::{Binding, Destination, Node, NodeId, NodeState, QueueId};
use postern_protocol::mqtt::message::due_will;
use postern_protocol::mqtt::topic::{EXCHANGE, Filter};
use postern_protocol::mqtt::{PacketId, SubscriptionOptions};
use postern_protocol::{Dialect, Message, Table, Timestamp, table};
use postern_queue::Seq;
use serde::{Deserialize, Serialize};

/// Whoever has begun to publish a will, or to end a session, has this long before the leader takes over.
const FINISHING_TIME: Duration = Duration::from_secs(5);
const MEMBER_ARGUMENT: &str = "x-mqtt-session";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// Tells it from earlier and later sessions of its client.
    pub id: u64,
    pub vhost: String,
    /// Whose connection had it last.
    pub user: String,
    pub holder: Option<Holder>,
    /// How long it outlasts a connection.
    pub expiry: Duration,
    /// Set while it has no holder.
    pub ends_at: Option<Timestamp>,
    /// Nobody may resume it, and what is left of it is being removed.
    pub has_ended: bool,
    pub will: Option<Will>,
    /// By filter.
    pub subscriptions: BTreeMap<String, SubscriptionOptions>,
}

/// The connection that has a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub node: NodeId,
    pub run: u64,
    pub connection: u64,
}

/// Changes whenever all of a node's connections count as closed. `None` while it can have none.
pub fn run_of(node: &Node) -> Option<u64> {
    let may_have_clients = matches!(node.state, NodeState::Up | NodeState::Silent);
    Some(
        node.run_id
            .filter(|_| may_have_clients)?
            .wrapping_add(node.times_gone),
    )
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Will {
    message: Message,
    delay: Duration,
    due_at: Option<Timestamp>,
    /// It must be published, even if its client comes back now.
    is_final: bool,
}

impl Will {
    pub fn new(message: Message, delay: Duration) -> Self {
        Self {
            message,
            delay,
            due_at: None,
            is_final: false,
        }
    }
}

/// What a DISCONNECT has said, if there was one.
#[derive(Clone, Copy, Default)]
pub struct Farewell {
    pub discards_will: bool,
    pub expiry: Option<Duration>,
}

/// The QoS 2 exchanges that are under way.
#[derive(Default, Serialize, Deserialize)]
pub struct Handshakes {
    /// The client's publishes that have been taken, and that it has not released yet.
    pub received: BTreeSet<PacketId>,
    /// The deliveries that the client has received, and that must not be sent again.
    pub released: BTreeMap<PacketId, Seq>,
}

impl Record {
    pub fn let_go(&mut self, now: Timestamp, farewell: Farewell) {
        self.holder = None;
        self.expiry = farewell.expiry.unwrap_or(self.expiry);
        self.ends_at = Some(now.plus(self.expiry));
        self.will.take_if(|_| farewell.discards_will);
        if let Some(will) = &mut self.will {
            will.due_at = Some(now.plus(will.delay));
        }
    }

    /// Marks what has become due. Returns the will if that has.
    pub fn advance(&mut self, now: Timestamp) -> Option<&Message> {
        let has_come = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        self.has_ended |= has_come(self.ends_at);
        let will = self
            .will
            .as_mut()
            .filter(|will| !will.is_final && (self.has_ended || has_come(will.due_at)))?;
        will.is_final = true;
        will.message = due_will(&will.message, now);
        Some(&will.message)
    }

    pub fn final_will(&self) -> Option<&Message> {
        self.will
            .as_ref()
            .filter(|will| will.is_final)
            .map(|will| &will.message)
    }

    /// Whether it must be wound up before anyone can have it.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.is_being_wound_up() || self.due_at(now).is_some_and(|time| time <= now)
    }

    /// When the leader is to look at it.
    pub fn due_at(&self, now: Timestamp) -> Option<Timestamp> {
        if self.is_being_wound_up() {
            return Some(now.plus(FINISHING_TIME));
        }
        self.will
            .iter()
            .filter_map(|will| will.due_at)
            .chain(self.ends_at)
            .min()
    }

    fn is_being_wound_up(&self) -> bool {
        self.has_ended || self.final_will().is_some()
    }

    pub fn filters(&self) -> impl Iterator<Item = Filter<'_>> {
        self.subscriptions.keys().map(|text| Filter::of(text))
    }

    /// Each member of a shared subscription has a binding of its own, so the queue can go with the last.
    pub fn binding(&self, filter: Filter<'_>, queue: QueueId) -> Binding {
        Binding {
            vhost: self.vhost.clone(),
            exchange: EXCHANGE.to_owned(),
            destination: Destination::Queue(queue),
            routing_key: filter.binding_key(),
            arguments: filter.group.map_or_else(Table::new, |_| {
                table([(MEMBER_ARGUMENT, format!("{:016x}", self.id).as_str().into())])
            }),
            dialect: Dialect::Amqp,
        }
    }
}

#[cfg(test)]
mod tests {
    use postern_protocol::{Draft, MessageId};

    use super::*;

    /// The seconds after its client left at which its will becomes final, and at which it ends.
    fn course(delay: u64, expiry: u64, farewell: Farewell) -> (Vec<u64>, Option<u64>) {
        let message = Message::new(MessageId::from_random(1), Timestamp(0), Draft::default());
        let mut record = Record {
            expiry: Duration::from_secs(expiry),
            will: Some(Will::new(message, Duration::from_secs(delay))),
            ..Record::default()
        };
        assert_eq!(record.due_at(Timestamp(0)), None);
        record.let_go(Timestamp(0), farewell);
        let mut wills = Vec::new();
        let end = (0..10).find(|second| {
            let now = Timestamp::from_seconds(*second);
            let was_due = record.is_due(now);
            wills.extend(record.advance(now).map(|will| will.created_at().seconds()));
            assert_eq!(was_due, record.is_being_wound_up());
            record.has_ended
        });
        (wills, end)
    }

    #[test]
    fn a_will_is_due_once_at_its_delay_or_at_the_sessions_end() {
        let lost = Farewell::default();
        assert_eq!(course(0, 0, lost), (vec![0], Some(0)));
        assert_eq!(course(3, 5, lost), (vec![3], Some(5)));
        assert_eq!(course(5, 2, lost), (vec![2], Some(2)));
        assert_eq!(course(1, u32::MAX.into(), lost), (vec![1], None));
        let orderly = Farewell {
            discards_will: true,
            expiry: Some(Duration::from_secs(7)),
        };
        assert_eq!(course(0, 2, orderly), (vec![], Some(7)));
    }
}
