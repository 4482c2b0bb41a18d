//! The links that peers open, to reach the queues that this node owns.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use actix::Addr;
use parking_lot::Mutex;
use postern_catalog::QueueId;
use postern_cluster::IncomingLink;
use tokio::sync::mpsc::{Receiver, UnboundedSender, unbounded_channel};

use super::Frame;
use crate::admin::cluster_stats;
use crate::engine::queue::{QueueActor, ReplyTo, ToQueue};
use crate::server::node::Node;
use postern_memory::Reservation;
use postern_queue::{AttachmentId, Operation, Parting, QueueEvent, Reply};

pub async fn accept_links(node: &Arc<Node>, mut links: Receiver<IncomingLink>) {
    while let Some(link) = links.recv().await {
        node.arbiters.next().spawn(serve(node.clone(), link));
    }
}

async fn serve(node: Arc<Node>, link: IncomingLink) {
    let (peer, (events, mut outgoing)) = (link.peer, unbounded_channel());
    let inbound = Inbound {
        node: node.clone(),
        events,
        attached: Arc::default(),
    };
    let carrying = async {
        link.accept()?
            .run(&mut outgoing, |frame| inbound.receive(frame))
            .await
    };
    tokio::select! {
        Err(error) = carrying => tracing::debug!(peer, %error, "a link from a peer ended"),
        // What a paused peer's consumers hold must go to others.
        () = node.cluster.silenced(peer) => {}
    }
}

struct Inbound {
    node: Arc<Node>,
    /// Bounded by the credit of the peer's sessions.
    events: UnboundedSender<QueueEvent>,
    attached: Arc<Mutex<HashMap<AttachmentId, Attached>>>,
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
            Frame::Perform(attachment, operation) => {
                if let Some(Attached { actor, unanswered }) =
                    self.attached.lock().get_mut(&attachment)
                {
                    if operation.is_answered() {
                        unanswered.push_back(
                            self.node.memory.forwarded.charge(operation.message_bytes()),
                        );
                    }
                    actor.do_send(ToQueue::Perform(attachment, operation));
                }
            }
            Frame::Sweep(queue) => self.node.queues.sweep(&self.node, queue),
            Frame::Reply(address, message, _) => address.send(&self.node, message),
            Frame::Inquire(question, attachment) => {
                let (node, events) = (self.node.clone(), self.events.clone());
                let reply_to = ReplyTo::new(attachment, move |event| _ = events.send(event));
                tokio::spawn(async move {
                    let report = cluster_stats::answer_peer(&node, question).await;
                    reply_to.send(Reply::Report(report));
                });
            }
            Frame::Probe(address, attachment) => {
                let replies = self
                    .node
                    .replies
                    .has(&address)
                    .then_some(Reply::Attached)
                    .into_iter()
                    .chain([Reply::Lost]);
                replies.for_each(|reply| _ = self.events.send(QueueEvent { attachment, reply }));
            }
        }
    }

    fn attach(&self, queue: QueueId, attachment: AttachmentId) {
        let (events, attached) = (self.events.clone(), self.attached.clone());
        let reply_to = ReplyTo::new(attachment, move |event| {
            match event.reply {
                Reply::Lost => _ = attached.lock().remove(&attachment),
                Reply::Done(_) => {
                    attached
                        .lock()
                        .get_mut(&attachment)
                        .and_then(|each| each.unanswered.pop_front());
                }
                _ => {}
            }
            _ = events.send(event);
        });
        if let Some(actor) = self.node.queues.actor(&self.node, queue) {
            self.attached.lock().insert(
                attachment,
                Attached {
                    actor: actor.clone(),
                    unanswered: VecDeque::new(),
                },
            );
            actor.do_send(ToQueue::Attach(reply_to));
        }
    }
}

impl Drop for Inbound {
    fn drop(&mut self) {
        let attached = std::mem::take(&mut *self.attached.lock());
        for (attachment, Attached { actor, .. }) in attached {
            actor.do_send(ToQueue::Perform(
                attachment,
                Operation::Detach(Parting::Interrupted),
            ));
        }
    }
}
