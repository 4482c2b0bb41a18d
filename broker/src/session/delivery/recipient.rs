//! The last step of a delivery, in which it gets its tag and the client becomes answerable for it.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Queue;
use postern_protocol::Message;
use postern_queue::{AttachmentId, Delivery, DeliveryKind, Verdict};
use tokio::time::Instant;

use super::loading::LargeSend;
use super::unsettled::{DeliveryTag, Receipt, Unsettled, UnsettledDelivery};
use crate::session::attachments::Attachments;

/// All that a client is told of a delivery beside the message.
pub struct DeliveryInfo {
    pub tag: DeliveryTag,
    pub queue: Arc<Queue>,
    pub delivery: Delivery<()>,
}

/// A delivery as the client gets it.
pub struct ClientDelivery {
    pub info: DeliveryInfo,
    pub message: Message,
    /// Set if it is too large for the connection's own buffer.
    pub large_send: Option<LargeSend>,
}

/// How the messages of one consumer, or one fetch, are passed on.
pub struct Recipient {
    pub queue: Arc<Queue>,
    /// `None` if a message is acknowledged as it is passed on.
    pub ack_timeout: Option<Duration>,
}

pub fn receipt_for<M>(delivery: &Delivery<M>, delivered_by: AttachmentId) -> Receipt {
    let in_flight = matches!(delivery.kind, DeliveryKind::InFlight { .. }).then_some(delivery.seq);
    Receipt {
        consumer: delivery.consumer,
        in_flight,
        delivered_by,
        failures: delivery.count - 1,
    }
}

impl Recipient {
    pub fn hand(
        &self,
        delivery: Delivery<(Message, Option<LargeSend>)>,
        delivered_by: AttachmentId,
        now: Instant,
        unsettled: &mut Unsettled,
        attachments: &mut Attachments,
    ) -> ClientDelivery {
        let tag = unsettled.next_tag();
        let receipt = receipt_for(&delivery, delivered_by);
        if let Some(holding) = receipt.holding() {
            attachments.hold(self.queue.id, holding);
        }
        let info = DeliveryInfo {
            tag,
            queue: self.queue.clone(),
            delivery: delivery.carrying(()),
        };
        let (message, large_send) = delivery.message;
        match (self.ack_timeout, &large_send) {
            (Some(timeout), _) => unsettled.insert(
                tag,
                UnsettledDelivery {
                    queue: self.queue.clone(),
                    receipt,
                    delivered_at: now,
                    timeout,
                },
            ),
            (None, None) => attachments.settle(self.queue.id, None, receipt.judged(Verdict::Ack)),
            // Its row may have to be read again until then.
            (None, Some(LargeSend { sent, .. })) => {
                attachments.settle_once(sent.clone(), self.queue.id, receipt.judged(Verdict::Ack))
            }
        }
        ClientDelivery {
            info,
            message,
            large_send,
        }
    }
}
