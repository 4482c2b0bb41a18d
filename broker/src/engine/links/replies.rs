//! Direct replies: messages that go straight to one session on any node, and are never stored.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use postern_catalog::NodeId;
use postern_protocol::Message;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Frame, ask_node};
use crate::server::node::Node;
use postern_memory::{Memory, SMALL_BYTES};
use postern_queue::{Reply, weight};

/// What a client consumes from to get direct replies. Each address starts with it.
pub const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";
/// For the replies that wait for one session, or for one link.
const QUOTA_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReplyAddress {
    vhost: String,
    node: NodeId,
    /// Random, since whoever knows it can reply.
    token: [u64; 2],
}

impl ReplyAddress {
    pub fn parse(vhost: &str, name: &str) -> Option<Self> {
        let (node, token) = name
            .strip_prefix(REPLY_QUEUE)?
            .strip_prefix('.')?
            .split_once('.')?;
        let token = u128::from_str_radix(token, 16).ok()?;
        Some(Self {
            vhost: vhost.to_owned(),
            node: node.parse().ok()?,
            token: [(token >> 64) as u64, token as u64],
        })
    }

    /// Drops the message if the session is gone, or too far behind.
    pub fn send(self, node: &Arc<Node>, message: Message) {
        let is_sent = if self.node == node.cluster.node() {
            let mailboxes = node.replies.0.lock();
            mailboxes.get(&self).is_some_and(|(quota, sender)| {
                quota
                    .take(message, &node.memory)
                    .is_some_and(|posted| sender.send(posted).is_ok())
            })
        } else if node.cluster.catalog().is_up(self.node) {
            let link = node.links.to(node, self.node);
            link.reply_quota
                .take(message, &node.memory)
                .map(|(message, permit)| link.send(Frame::Reply(self, message, Some(permit))))
                .is_some()
        } else {
            false
        };
        node.metrics.dropped_replies.inc_by((!is_sent).into());
    }

    pub async fn has_listener(self, node: &Arc<Node>) -> bool {
        if self.node == node.cluster.node() {
            return node.replies.has(&self);
        }
        matches!(
            ask_node(node, self.node, |id| Frame::Probe(self, id)).await,
            Some(Reply::Attached)
        )
    }
}

pub(super) struct ReplyQuota(Arc<Semaphore>);

impl Default for ReplyQuota {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(QUOTA_BYTES)))
    }
}

impl ReplyQuota {
    /// A few small replies always pass, whatever others hold of the node's memory.
    fn take(&self, message: Message, memory: &Memory) -> Option<Posted> {
        let permit = self
            .0
            .clone()
            .try_acquire_many_owned(weight(&message).min(QUOTA_BYTES) as u32)
            .ok()?;
        let is_little = QUOTA_BYTES - self.0.available_permits() <= SMALL_BYTES;
        Some((
            if is_little {
                message
            } else {
                memory.unstored.keep(&message)?
            },
            permit,
        ))
    }
}

type Posted = (Message, OwnedSemaphorePermit);

/// The sessions on this node that await replies.
#[derive(Default)]
pub struct Replies(Mutex<HashMap<ReplyAddress, (ReplyQuota, UnboundedSender<Posted>)>>);

impl Replies {
    pub(super) fn has(&self, address: &ReplyAddress) -> bool {
        self.0.lock().contains_key(address)
    }
}

/// One session's end.
pub struct Mailbox {
    node: Arc<Node>,
    address: ReplyAddress,
    /// The address, as a routing key.
    pub name: String,
    messages: UnboundedReceiver<Posted>,
    next: Option<Posted>,
}

impl Mailbox {
    pub fn open(node: Arc<Node>, vhost: &str) -> Self {
        let (token @ [high, low], (sender, messages)): ([u64; 2], _) =
            (rand::random(), unbounded_channel());
        let address = ReplyAddress {
            vhost: vhost.to_owned(),
            node: node.cluster.node(),
            token,
        };
        node.replies
            .0
            .lock()
            .insert(address.clone(), (ReplyQuota::default(), sender));
        Self {
            name: format!("{REPLY_QUEUE}.{}.{high:016x}{low:016x}", address.node),
            node,
            address,
            messages,
            next: None,
        }
    }

    pub fn peek(&mut self, context: &mut Context<'_>) -> Option<Message> {
        if self.next.is_none()
            && let Poll::Ready(posted) = self.messages.poll_recv(context)
        {
            self.next = posted;
        }
        self.next.as_ref().map(|(message, _)| message.clone())
    }

    /// Removes the message that [`Self::peek`] has shown.
    pub fn pop(&mut self) {
        self.next = None;
    }

    pub fn is_empty(&self) -> bool {
        self.next.is_none() && self.messages.is_empty()
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.node.replies.0.lock().remove(&self.address);
    }
}
