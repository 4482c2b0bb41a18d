//! Reaches a queue's actor on whichever node owns the queue: this one directly, and another over a link.

use std::collections::BTreeSet;
use std::sync::Arc;

use actix::Addr;
use futures_util::future::BoxFuture;
use postern_catalog::{Id, NodeId, QueueId};
use postern_cluster::Cluster;
use postern_queue::{AttachmentId, Operation, QueueEvent};

use super::links::{Frame, Links, OutboundLink};
use super::queue::{QueueActor, Queues, ReplyTo, ToQueue};
use super::{Consuming, UniqueNumbers};

pub struct Owners {
    pub cluster: Cluster,
    pub queues: Arc<Queues>,
    pub links: Arc<Links>,
    pub consuming: Arc<Consuming>,
    pub numbers: Arc<UniqueNumbers>,
}

enum Path {
    Local(Addr<QueueActor>),
    Remote(Arc<OutboundLink>),
    /// The session has been told that the attachment is lost.
    Nowhere,
}

impl Owners {
    /// `None` once the queue has been deleted.
    pub fn owner_of(&self, queue: QueueId) -> Option<NodeId> {
        self.cluster.owner_of(queue)
    }

    pub fn have_one_owner(&self, queues: &[QueueId]) -> bool {
        let catalog = self.cluster.catalog();
        let owner = |queue: &QueueId| catalog.queue(*queue).map(|placed| placed.owner);
        queues
            .windows(2)
            .all(|pair| owner(&pair[0]) == owner(&pair[1]))
    }

    /// The owner and its epoch. `None` once the queue has been deleted.
    pub fn placement_of(&self, queue: QueueId) -> Option<(NodeId, Id)> {
        let catalog = self.cluster.catalog();
        catalog
            .queue(queue)
            .map(|placed| (placed.owner, placed.epoch))
    }

    /// Ends at the first change to the catalog after this call.
    pub fn next_change(&self) -> BoxFuture<'static, ()> {
        let mut changes = self.cluster.changes();
        Box::pin(async move { _ = changes.changed().await })
    }

    /// `hear` gets the queue's events. The first is `Attached` or `Lost`.
    pub fn attach(
        &self,
        queue: QueueId,
        owner: NodeId,
        hear: impl Fn(QueueEvent) + Send + Sync + 'static,
    ) -> OwnerHandle {
        let attachment = AttachmentId(self.numbers.next());
        let reply_to = ReplyTo::new(attachment, hear);
        let path = self.path_to(queue, owner);
        match &path {
            Path::Local(actor) => actor.do_send(ToQueue::Attach(reply_to)),
            Path::Remote(link) => link.ask(reply_to, Frame::Attach(queue, attachment)),
            Path::Nowhere => {}
        }
        OwnerHandle { attachment, path }
    }

    /// Tells the owners that they have handoff rows to fetch. If that is lost, they find them later.
    pub fn request_sweeps(&self, queues: impl IntoIterator<Item = QueueId>) {
        for queue in BTreeSet::from_iter(queues) {
            match self.owner_of(queue).map(|owner| self.path_to(queue, owner)) {
                Some(Path::Local(actor)) => actor.do_send(ToQueue::Sweep),
                Some(Path::Remote(link)) => link.send(Frame::Sweep(queue)),
                Some(Path::Nowhere) | None => {}
            }
        }
    }

    fn path_to(&self, queue: QueueId, owner: NodeId) -> Path {
        if owner == self.cluster.node() {
            self.queues.actor(queue).map_or(Path::Nowhere, Path::Local)
        } else {
            Path::Remote(self.links.to(owner))
        }
    }
}

/// The way to one run of a queue's actor.
pub struct OwnerHandle {
    attachment: AttachmentId,
    path: Path,
}

impl OwnerHandle {
    pub fn attachment(&self) -> AttachmentId {
        self.attachment
    }

    pub fn perform(&self, operation: Operation) {
        match &self.path {
            Path::Local(actor) => actor.do_send(ToQueue::Perform(self.attachment, operation)),
            Path::Remote(link) => link.send(Frame::Perform(self.attachment, operation)),
            Path::Nowhere => {}
        }
    }
}
