//! Carries a session's operations to a queue's owner, whichever node that is.

mod inbound;
mod outbound;
mod replies;

use std::collections::BTreeSet;
use std::sync::Arc;

use actix::Addr;
use bytes::Bytes;
use postern_catalog::{NodeId, QueueId};
use postern_protocol::Message;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::unbounded_channel;

pub use inbound::accept_links;
pub use outbound::Links;
use outbound::OutboundLink;
pub use replies::{Mailbox, REPLY_QUEUE, Replies, ReplyAddress};

use crate::admin::cluster_stats::Question;
use crate::engine::queue::{QueueActor, ReplyTo, ToQueue};
use crate::server::node::Node;
use postern_queue::{AttachmentId, Operation, Reply};

/// From a session's node to an owner. What comes back is a `QueueEvent`.
#[derive(Serialize, Deserialize)]
enum Frame {
    Attach(QueueId, AttachmentId),
    Perform(AttachmentId, Operation),
    Sweep(QueueId),
    /// Holds its share of the link's room until it has been written.
    Reply(
        ReplyAddress,
        Message,
        #[serde(skip)] Option<OwnedSemaphorePermit>,
    ),
    /// Answered by `Attached` if a session listens there, and then by `Lost`.
    Probe(ReplyAddress, AttachmentId),
    /// Answered by `Report`, and then by `Lost`.
    Inquire(Question, AttachmentId),
}

/// The way to one run of a queue's actor.
pub struct OwnerHandle {
    attachment: AttachmentId,
    route: Route,
}

enum Route {
    Local(Addr<QueueActor>),
    Remote(Arc<OutboundLink>),
    /// The session has been told that the attachment is lost.
    Nowhere,
}

impl OwnerHandle {
    /// `reply_to` hears `Attached` or `Lost`.
    pub fn attach(node: &Arc<Node>, queue: QueueId, owner: NodeId, reply_to: ReplyTo) -> Self {
        let attachment = reply_to.attachment;
        let route = Route::to(node, queue, owner);
        match &route {
            Route::Local(actor) => actor.do_send(ToQueue::Attach(reply_to)),
            Route::Remote(link) => link.ask(reply_to, Frame::Attach(queue, attachment)),
            Route::Nowhere => {}
        }
        Self { attachment, route }
    }

    pub fn attachment(&self) -> AttachmentId {
        self.attachment
    }

    pub fn perform(&self, operation: Operation) {
        match &self.route {
            Route::Local(actor) => actor.do_send(ToQueue::Perform(self.attachment, operation)),
            Route::Remote(link) => link.send(Frame::Perform(self.attachment, operation)),
            Route::Nowhere => {}
        }
    }
}

impl Route {
    fn to(node: &Arc<Node>, queue: QueueId, owner: NodeId) -> Self {
        if owner == node.cluster.node() {
            node.queues
                .actor(node, queue)
                .map_or(Self::Nowhere, Self::Local)
        } else {
            Self::Remote(node.links.to(node, owner))
        }
    }
}

/// Tells the owners that they have handoff rows to fetch. If that is lost, they find them later.
pub fn request_sweeps(node: &Arc<Node>, queues: impl Iterator<Item = QueueId>) {
    for queue in queues.collect::<BTreeSet<_>>() {
        match node
            .cluster
            .owner_of(queue)
            .map_or(Route::Nowhere, |owner| Route::to(node, queue, owner))
        {
            Route::Local(actor) => actor.do_send(ToQueue::Sweep),
            Route::Remote(link) => link.send(Frame::Sweep(queue)),
            Route::Nowhere => {}
        }
    }
}

/// The peer's report, still encoded.
pub async fn inquire(node: &Node, peer: NodeId, question: Question) -> Option<Bytes> {
    if let Reply::Report(encoded) = ask_node(node, peer, |id| Frame::Inquire(question, id)).await? {
        Some(encoded)
    } else {
        None
    }
}

/// The first reply to a frame that no queue answers. `None` if the peer is not up.
async fn ask_node(
    node: &Node,
    peer: NodeId,
    frame: impl FnOnce(AttachmentId) -> Frame,
) -> Option<Reply> {
    node.cluster.catalog().is_up(peer).then_some(())?;
    let (id, (sender, mut replies)) = (AttachmentId(node.unique_number()), unbounded_channel());
    node.links.to(node, peer).ask(
        ReplyTo::new(id, move |event| _ = sender.send(event.reply)),
        frame(id),
    );
    replies.recv().await
}
