//! The last step of a delivery, in which it gets its tag and the client becomes answerable for it.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Queue;
use postern_protocol::Message;
use tokio::time::Instant;

use super::attachments::Attachments;
use super::loading::Passage;
use super::unsettled::{DeliveryTag, Held, Receipt, Unsettled};
use postern_queue::{AttachmentId, Delivery, DeliveryKind, Verdict};

/// All that a client is told of a delivery beside the message.
pub struct Label {
    pub tag: DeliveryTag,
    pub queue: Arc<Queue>,
    pub delivery: Delivery<()>,
}

/// A delivery as the client gets it.
pub struct Handed {
    pub label: Label,
    pub message: Message,
    /// Set if it is too large for the connection's own buffer.
    pub passage: Option<Passage>,
}

/// How the messages of one consumer, or one fetch, are passed on.
pub struct Recipient {
    pub queue: Arc<Queue>,
    /// `None` if a message is acknowledged as it is passed on.
    pub ack_timeout: Option<Duration>,
}

pub fn receipt_for<M>(delivery: &Delivery<M>, delivered_by: AttachmentId) -> Receipt {
    let claimed = matches!(delivery.kind, DeliveryKind::InFlight { .. }).then_some(delivery.seq);
    Receipt {
        consumer: delivery.consumer,
        claimed,
        delivered_by,
    }
}

impl Recipient {
    pub fn hand(
        &self,
        delivery: Delivery<(Message, Option<Passage>)>,
        delivered_by: AttachmentId,
        now: Instant,
        unsettled: &mut Unsettled,
        attachments: &mut Attachments,
    ) -> Handed {
        let (tag, queue) = (unsettled.next_tag(), self.queue.clone());
        let receipt = receipt_for(&delivery, delivered_by);
        let label = Label {
            tag,
            queue,
            delivery: delivery.carrying(()),
        };
        let (message, passage) = delivery.message;
        match (self.ack_timeout, &passage) {
            (Some(timeout), _) => unsettled.insert(
                tag,
                Held {
                    queue: self.queue.clone(),
                    receipt,
                    delivered_at: now,
                    timeout,
                },
            ),
            (None, None) => attachments.settle(self.queue.id, None, receipt.judged(Verdict::Ack)),
            // Its row may have to be read again until then.
            (None, Some(Passage { departed, .. })) => attachments.settle_once(
                departed.clone(),
                self.queue.id,
                receipt.judged(Verdict::Ack),
            ),
        }
        Handed {
            label,
            message,
            passage,
        }
    }
}
