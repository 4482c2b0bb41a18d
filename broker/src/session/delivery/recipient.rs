//! The last step of a delivery, in which it gets its tag and the client becomes answerable for it.

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Queue;
use postern_protocol::receipt::{RECEIPT_HEADER, Receipt, ReceiptKey};
use postern_protocol::{Message, STREAM_OFFSET, Table, Value};
use postern_queue::{AttachmentId, Delivery, DeliveryKind, Verdict};
use tokio::time::Instant;

use super::loading::LargeSend;
use super::unsettled::{DeliveryRef, DeliveryTag, Unsettled, UnsettledDelivery};
use crate::session::attachments::Attachments;

/// All that a client is told of a delivery beside the message.
pub struct DeliveryInfo {
    pub tag: DeliveryTag,
    pub queue: Arc<Queue>,
    pub delivery: Delivery<()>,
    pub receipt: Option<Box<Receipt>>,
}

impl DeliveryInfo {
    /// The headers that the queue adds, under RabbitMQ's names.
    pub fn notes(&self) -> Table {
        let number = match (self.delivery.kind, self.delivery.count - 1) {
            (
                DeliveryKind::InFlight {
                    counts_failures: true,
                    ..
                },
                failures @ 1..,
            ) => Some(("x-delivery-count", failures.into())),
            _ => self.delivery.offset().map(|offset| (STREAM_OFFSET, offset)),
        };
        let number = number.map(|(name, number): (&str, u64)| (name.to_owned(), number.into()));
        let receipt = self
            .receipt
            .as_ref()
            .map(|receipt| (RECEIPT_HEADER.to_owned(), Value::Text(receipt.to_string())));
        number.into_iter().chain(receipt).collect()
    }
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
    /// Set if it has asked for receipts.
    pub receipt_key: Option<ReceiptKey>,
}

pub fn reference_to<M>(delivery: &Delivery<M>, delivered_by: AttachmentId) -> DeliveryRef {
    let in_flight = matches!(delivery.kind, DeliveryKind::InFlight { .. }).then_some(delivery.seq);
    DeliveryRef {
        consumer: delivery.consumer,
        in_flight,
        delivered_by,
        failures: delivery.count - 1,
    }
}

/// `None` for a broadcast, which is not stored.
pub fn receipt_of<M>(
    key: &ReceiptKey,
    queue: &Queue,
    delivery: &Delivery<M>,
    message: &Message,
) -> Option<Receipt> {
    let DeliveryKind::InFlight { at, .. } = delivery.kind else {
        return None;
    };
    Some(key.sign((queue.id.0, &queue.name), delivery.seq, message, at))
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
        let reference = reference_to(&delivery, delivered_by);
        if let Some(holding) = reference.holding() {
            attachments.hold(self.queue.id, holding);
        }
        let info = DeliveryInfo {
            tag,
            queue: self.queue.clone(),
            delivery: delivery.carrying(()),
            receipt: self
                .receipt_key
                .and_then(|key| receipt_of(&key, &self.queue, &delivery, &delivery.message.0))
                .map(Box::new),
        };
        let (message, large_send) = delivery.message;
        match (self.ack_timeout, &large_send) {
            (Some(timeout), _) => unsettled.insert(
                tag,
                UnsettledDelivery {
                    queue: self.queue.clone(),
                    reference,
                    delivered_at: now,
                    timeout,
                    has_receipt: info.receipt.is_some(),
                },
            ),
            (None, None) => attachments.settle(self.queue.id, None, reference.judged(Verdict::Ack)),
            // Its row may have to be read again until then.
            (None, Some(LargeSend { sent, .. })) => {
                attachments.settle_once(sent.clone(), self.queue.id, reference.judged(Verdict::Ack))
            }
        }
        ClientDelivery {
            info,
            message,
            large_send,
        }
    }
}
