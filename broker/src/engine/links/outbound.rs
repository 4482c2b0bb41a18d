//! The links that this node opens: one per peer, shared by all sessions.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use postern_catalog::NodeId;
use postern_cluster::Cluster;
use postern_queue::{AttachmentId, QueueEvent, Reply};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Frame, Question, ReplyQuota};
use crate::engine::queue::ReplyTo;
use crate::engine::{Arbiters, UniqueNumbers};

pub struct Links {
    cluster: Cluster,
    arbiters: Arc<Arbiters>,
    numbers: Arc<UniqueNumbers>,
    by_peer: Mutex<BTreeMap<NodeId, Arc<OutboundLink>>>,
}

pub struct OutboundLink {
    /// Bounded by the credit of the sessions that use it.
    frames: UnboundedSender<Frame>,
    pub reply_quota: ReplyQuota,
    /// `None` once the link has ended.
    sessions: Mutex<Option<BTreeMap<AttachmentId, ReplyTo>>>,
}

impl Links {
    pub fn new(cluster: Cluster, arbiters: Arc<Arbiters>, numbers: Arc<UniqueNumbers>) -> Self {
        Self {
            cluster,
            arbiters,
            numbers,
            by_peer: Mutex::default(),
        }
    }

    /// The peer's report, still encoded.
    pub async fn inquire(&self, peer: NodeId, question: Question) -> Option<Bytes> {
        let frame = |id| Frame::Inquire(question, id);
        match self.ask_node(peer, frame).await? {
            Reply::Report(encoded) => Some(encoded),
            _ => None,
        }
    }

    /// The first reply to a frame that no queue answers. `None` if the peer is not up.
    pub async fn ask_node(
        &self,
        peer: NodeId,
        frame: impl FnOnce(AttachmentId) -> Frame,
    ) -> Option<Reply> {
        if !self.cluster.catalog().is_up(peer) {
            return None;
        }
        let id = AttachmentId(self.numbers.next());
        let (sender, mut replies) = unbounded_channel();
        let reply_to = ReplyTo::new(id, move |event| _ = sender.send(event.reply));
        self.to(peer).ask(reply_to, frame(id));
        replies.recv().await
    }

    /// Opens the link if there is none, or if it has ended.
    pub fn to(&self, peer: NodeId) -> Arc<OutboundLink> {
        let mut links = self.by_peer.lock();
        if let Some(link) = links.get(&peer)
            && link.sessions.lock().is_some()
        {
            return link.clone();
        }
        let (frames, outgoing) = unbounded_channel();
        let link = Arc::new(OutboundLink {
            frames,
            reply_quota: ReplyQuota::default(),
            sessions: Mutex::new(Some(BTreeMap::new())),
        });
        links.insert(peer, link.clone());
        let task = LinkTask(link.clone()).run(self.cluster.clone(), peer, outgoing);
        self.arbiters.next().spawn(task);
        link
    }
}

impl OutboundLink {
    /// Sends a frame whose answers go to `reply_to`.
    pub fn ask(&self, reply_to: ReplyTo, frame: Frame) {
        if let Some(sessions) = &mut *self.sessions.lock() {
            sessions.insert(reply_to.attachment, reply_to);
        }
        self.send(frame);
    }

    /// A frame for an ended link is dropped: its session hears `Lost`, and sends it again.
    pub fn send(&self, frame: Frame) {
        _ = self.frames.send(frame);
    }

    fn receive(&self, QueueEvent { attachment, reply }: QueueEvent) {
        let Some(sessions) = &mut *self.sessions.lock() else {
            return;
        };
        match (reply, sessions.get(&attachment)) {
            (Reply::Lost, _) => drop(sessions.remove(&attachment)),
            (reply, Some(session)) => session.send(reply),
            (_, None) => {}
        }
    }
}

/// Ends the link however its task ends.
struct LinkTask(Arc<OutboundLink>);

impl LinkTask {
    async fn run(self, cluster: Cluster, peer: NodeId, mut outgoing: UnboundedReceiver<Frame>) {
        let running = async {
            let link = cluster.open_link(peer).await?;
            link.run(&mut outgoing, |event| self.0.receive(event)).await
        };
        tokio::select! {
            Err(error) = running => tracing::debug!(peer, %error, "a link to a peer ended"),
            // A paused peer keeps its socket open.
            () = cluster.silenced(peer) => {}
        }
    }
}

impl Drop for LinkTask {
    fn drop(&mut self) {
        self.0.sessions.lock().take();
    }
}
