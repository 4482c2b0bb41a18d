//! What a queue's actor is sent, and how its replies find their way back.

use std::collections::BTreeMap;

use postern_queue::{AttachmentId, Operation, QueueEvent, Reply};

/// The way back to a session. Dropping it reports the attachment lost, so that no failure goes untold.
pub struct ReplyTo {
    pub attachment: AttachmentId,
    deliver: Box<dyn Fn(QueueEvent) + Send + Sync>,
}

impl ReplyTo {
    pub fn new(
        attachment: AttachmentId,
        deliver: impl Fn(QueueEvent) + Send + Sync + 'static,
    ) -> Self {
        Self {
            attachment,
            deliver: Box::new(deliver),
        }
    }

    pub fn send(&self, reply: Reply) {
        (self.deliver)(QueueEvent {
            attachment: self.attachment,
            reply,
        });
    }
}

impl Drop for ReplyTo {
    fn drop(&mut self) {
        self.send(Reply::Lost);
    }
}

/// The sessions that are attached to a queue.
pub(super) type AttachedSessions = BTreeMap<AttachmentId, ReplyTo>;

#[derive(actix::Message)]
#[rtype(result = "()")]
pub enum ToQueue {
    Attach(ReplyTo),
    Perform(AttachmentId, Operation),
    /// There may be handoff rows to fetch.
    Sweep,
    /// A policy may have changed.
    Refresh,
    /// Finish the commits in hand, mark the stop as clean, and end.
    Close,
}
