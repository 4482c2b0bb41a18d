//! The links that this node opens: one per peer, shared by all sessions.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use postern_catalog::NodeId;
use postern_cluster::Cluster;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Frame;
use super::replies::ReplyQuota;
use crate::engine::queue::ReplyTo;
use crate::server::node::Node;
use postern_queue::{AttachmentId, QueueEvent, Reply};

#[derive(Default)]
pub struct Links(Mutex<HashMap<NodeId, Arc<OutboundLink>>>);

pub(super) struct OutboundLink {
    /// Bounded by the credit of the sessions that use it.
    frames: UnboundedSender<Frame>,
    pub reply_quota: ReplyQuota,
    /// `None` once the link has ended.
    sessions: Mutex<Option<HashMap<AttachmentId, ReplyTo>>>,
}

impl Links {
    pub(super) fn to(&self, node: &Node, peer: NodeId) -> Arc<OutboundLink> {
        let mut links = self.0.lock();
        if let Some(link) = links
            .get(&peer)
            .filter(|link| link.sessions.lock().is_some())
        {
            return link.clone();
        }
        let (frames, outgoing) = unbounded_channel();
        let link = Arc::new(OutboundLink {
            frames,
            reply_quota: ReplyQuota::default(),
            sessions: Mutex::new(Some(HashMap::new())),
        });
        links.insert(peer, link.clone());
        node.arbiters
            .next()
            .spawn(Carrier(link.clone()).run(node.cluster.clone(), peer, outgoing));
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
struct Carrier(Arc<OutboundLink>);

impl Carrier {
    async fn run(self, cluster: Cluster, peer: NodeId, mut outgoing: UnboundedReceiver<Frame>) {
        let carrying = async {
            cluster
                .open_link(peer)
                .await?
                .run(&mut outgoing, |event| self.0.receive(event))
                .await
        };
        tokio::select! {
            Err(error) = carrying => tracing::debug!(peer, %error, "a link to a peer ended"),
            // A paused peer keeps its socket open.
            () = cluster.silenced(peer) => {}
        }
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        self.0.sessions.lock().take();
    }
}
