//! Serves the links that other nodes open, to reach the queues that this node owns.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use postern_catalog::QueueId;
use postern_cluster::{Cluster, FrameEncoding, IncomingLink};
use postern_memory::{Pool, Reservation};
use postern_queue::{AttachmentId, Operation, Parting, QueueEvent, Reply};
use tokio::sync::mpsc::{Receiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::links::{Frame, Question, ReplyQuota};
use super::queue::{QueueActor, Queues, ReplyTo, ToQueue};
use super::{Arbiters, Consuming, DirectReplies, OpenTap, Taps};

/// How long what a living peer's consumers hold stays theirs when its link breaks.
const RELINKING_TIME: Duration = Duration::from_secs(2);

pub struct PeerServer {
    pub cluster: Cluster,
    pub arbiters: Arc<Arbiters>,
    pub queues: Arc<Queues>,
    pub replies: Arc<DirectReplies>,
    pub consuming: Arc<Consuming>,
    pub taps: Arc<Taps>,
    /// The memory for other nodes' publishes.
    pub forwarded: Pool,
    /// Gives this node's report, encoded.
    pub answer: Box<dyn Fn(Question, FrameEncoding) -> BoxFuture<'static, Bytes> + Send + Sync>,
}

impl PeerServer {
    pub async fn run(self, mut links: Receiver<IncomingLink>) {
        let server = Arc::new(self);
        while let Some(link) = links.recv().await {
            server.arbiters.next().spawn(server.clone().serve(link));
        }
    }

    async fn serve(self: Arc<Self>, link: IncomingLink) {
        let peer = link.peer;
        let (events, mut outgoing) = unbounded_channel();
        let inbound = Inbound {
            server: self.clone(),
            encoding: link.encoding,
            events,
            attached: Arc::default(),
            taps: Mutex::default(),
            tap_quota: Arc::default(),
        };
        let receive = |frame| inbound.receive(frame);
        let running = async { link.accept()?.run(&mut outgoing, receive).await };
        tokio::select! {
            Err(error) = running => tracing::debug!(peer, %error, "a link from a peer ended"),
            // What a paused peer's consumers hold must go to others.
            () = self.cluster.silenced(peer) => {}
        }
        drop(outgoing);
        _ = timeout(RELINKING_TIME, self.cluster.silenced(peer)).await;
    }
}

struct Inbound {
    server: Arc<PeerServer>,
    encoding: FrameEncoding,
    /// Bounded by the credit of the peer's sessions, and by `tap_quota`.
    events: UnboundedSender<QueueEvent>,
    attached: Arc<Mutex<BTreeMap<AttachmentId, Attached>>>,
    taps: Mutex<BTreeMap<AttachmentId, OpenTap>>,
    tap_quota: Arc<ReplyQuota>,
}

struct Attached {
    actor: Addr<QueueActor>,
    /// The memory of each operation that is still to be answered, in order. The peer's sessions bound it.
    unanswered: VecDeque<Reservation>,
}

impl Inbound {
    fn receive(&self, frame: Frame) {
        match frame {
            Frame::Attach(queue, attachment) => self.attach(queue, attachment),
            Frame::Perform(attachment, operation) => self.perform(attachment, operation),
            Frame::Sweep(queue) => self.server.queues.sweep(queue),
            Frame::DirectReply(address, message, _) => self.server.replies.send(address, message),
            Frame::Inquire(question, attachment) => {
                let report = (self.server.answer)(question, self.encoding);
                let events = self.events.clone();
                let reply_to = ReplyTo::new(attachment, move |event| _ = events.send(event));
                spawn_local(report.map(move |report| reply_to.send(Reply::Report(report))));
            }
            Frame::RollCall(queue, attachment) => {
                let callers = self.server.consuming.on_this_node(queue);
                for reply in [Reply::Consuming(callers), Reply::Lost] {
                    _ = self.events.send(QueueEvent { attachment, reply });
                }
            }
            Frame::OpenTap(watched, attachment) => {
                let events = self.events.clone();
                let feed = ReplyTo::new(attachment, move |event| _ = events.send(event));
                let quota = Some(self.tap_quota.clone());
                let tap = self.server.taps.open(watched, feed, quota);
                self.taps.lock().insert(attachment, tap);
            }
            Frame::CloseTap(attachment) => _ = self.taps.lock().remove(&attachment),
            Frame::Probe(address, attachment) => {
                let send = |reply| _ = self.events.send(QueueEvent { attachment, reply });
                if self.server.replies.has_mailbox(&address) {
                    send(Reply::Attached);
                }
                send(Reply::Lost);
            }
        }
    }

    fn perform(&self, attachment: AttachmentId, operation: Operation) {
        if let Some(Attached { actor, unanswered }) = self.attached.lock().get_mut(&attachment) {
            if operation.is_answered() {
                unanswered.push_back(self.server.forwarded.charge(operation.message_bytes()));
            }
            actor.do_send(ToQueue::Perform(attachment, operation));
        }
    }

    fn attach(&self, queue: QueueId, attachment: AttachmentId) {
        let events = self.events.clone();
        let attached = self.attached.clone();
        let reply_to = ReplyTo::new(attachment, move |event| {
            match event.reply {
                Reply::Lost => _ = attached.lock().remove(&attachment),
                Reply::Done(_) => {
                    if let Some(each) = attached.lock().get_mut(&attachment) {
                        each.unanswered.pop_front();
                    }
                }
                _ => {}
            }
            _ = events.send(event);
        });
        if let Some(actor) = self.server.queues.actor(queue) {
            let attached = Attached {
                actor: actor.clone(),
                unanswered: VecDeque::new(),
            };
            self.attached.lock().insert(attachment, attached);
            actor.do_send(ToQueue::Attach(reply_to));
        }
    }
}

impl Drop for Inbound {
    fn drop(&mut self) {
        let attached = std::mem::take(&mut *self.attached.lock());
        for (attachment, Attached { actor, .. }) in attached {
            let detach = Operation::Detach(Parting::Interrupted);
            actor.do_send(ToQueue::Perform(attachment, detach));
        }
    }
}
