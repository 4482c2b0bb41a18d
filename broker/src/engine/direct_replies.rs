//! Direct replies: messages that go straight to one session on any node, and are never stored.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_protocol::Message;
use postern_queue::Reply;
use prometheus::IntCounter;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::links::{Frame, Links, ReplyAddress, ReplyQuota, WaitingReply};

pub struct DirectReplies {
    cluster: Cluster,
    links: Arc<Links>,
    memory: Arc<Memory>,
    dropped: IntCounter,
    /// Of the sessions on this node that await replies.
    mailboxes: Mutex<HashMap<ReplyAddress, (ReplyQuota, UnboundedSender<WaitingReply>)>>,
}

impl DirectReplies {
    pub fn new(
        cluster: Cluster,
        links: Arc<Links>,
        memory: Arc<Memory>,
        dropped: IntCounter,
    ) -> Self {
        Self {
            cluster,
            links,
            memory,
            dropped,
            mailboxes: Mutex::default(),
        }
    }

    pub fn open_mailbox(self: &Arc<Self>, vhost: &str) -> Mailbox {
        let address = ReplyAddress::generate(vhost, self.cluster.node());
        let (sender, messages) = unbounded_channel();
        let entry = (ReplyQuota::default(), sender);
        self.mailboxes.lock().insert(address.clone(), entry);
        Mailbox {
            replies: self.clone(),
            name: address.to_string(),
            address,
            messages,
            next: None,
        }
    }

    /// Drops the message if the session is gone, or too far behind.
    pub fn send(&self, address: ReplyAddress, message: Message) {
        if self.try_send(address, message).is_none() {
            self.dropped.inc();
        }
    }

    fn try_send(&self, address: ReplyAddress, message: Message) -> Option<()> {
        if address.node == self.cluster.node() {
            let mailboxes = self.mailboxes.lock();
            let (quota, sender) = mailboxes.get(&address)?;
            let waiting = quota.take(message, &self.memory.unstored)?;
            return sender.send(waiting).ok();
        }
        if !self.cluster.catalog().is_up(address.node) {
            return None;
        }
        let link = self.links.to(address.node);
        let (message, permit) = link.reply_quota.take(message, &self.memory.unstored)?;
        link.send(Frame::DirectReply(address, message, Some(permit)));
        Some(())
    }

    pub async fn has_listener(&self, address: ReplyAddress) -> bool {
        if address.node == self.cluster.node() {
            return self.has_mailbox(&address);
        }
        let node = address.node;
        let probe = self.links.ask_node(node, |id| Frame::Probe(address, id));
        matches!(probe.await, Some(Reply::Attached))
    }

    pub(super) fn has_mailbox(&self, address: &ReplyAddress) -> bool {
        self.mailboxes.lock().contains_key(address)
    }
}

/// One session's end.
pub struct Mailbox {
    replies: Arc<DirectReplies>,
    address: ReplyAddress,
    /// The address, as a routing key.
    pub name: String,
    messages: UnboundedReceiver<WaitingReply>,
    next: Option<WaitingReply>,
}

impl Mailbox {
    pub fn peek(&mut self, context: &mut Context<'_>) -> Option<Message> {
        if self.next.is_none()
            && let Poll::Ready(waiting) = self.messages.poll_recv(context)
        {
            self.next = waiting;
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
        self.replies.mailboxes.lock().remove(&self.address);
    }
}
