//! Writes a session's deliveries, and finds those that an ACK or a NACK covers.

use std::collections::BTreeSet;

use postern_protocol::Message;
use postern_protocol::stomp::{
    AckMode, FRAME_END, Failure, Frame, Sender, Standing, SubscriptionKey, Version,
};
use postern_queue::{ConsumerNumber, Verdict};

use super::awaited::Awaited;
use super::subscriptions::Subscription;
use crate::frontends::connection::Outlet;
use crate::session::{ClientDelivery, DeliveryTag, Session, SessionError, Tags};

/// Its text is the session's name and these two.
pub type DeliveryId = (ConsumerNumber, DeliveryTag);

pub struct Deliveries {
    session_name: String,
    /// The unsettled ones of the subscriptions on which a verdict also covers earlier ones.
    cumulative: BTreeSet<DeliveryId>,
}

impl Deliveries {
    pub fn new(session_name: String) -> Self {
        Self {
            session_name,
            cumulative: BTreeSet::new(),
        }
    }

    pub fn write(
        &mut self,
        handed: ClientDelivery,
        subscription: Option<&Subscription>,
        sender: &mut Sender<'_>,
        outlet: &mut Outlet,
    ) {
        let (consumer, tag) = (handed.info.delivery.consumer, handed.info.tag);
        let ack_mode = subscription.map(|subscription| subscription.ack_mode);
        self.cumulative
            .extend((ack_mode == Some(AckMode::Client)).then_some((consumer, tag)));
        let standing = Standing {
            subscription: subscription
                .filter(|each| matches!(each.key, SubscriptionKey::Id(_)))
                .map(|each| each.key.text()),
            id: &format!("{}@{consumer}@{tag}", self.session_name),
            needs_ack: ack_mode != Some(AckMode::Auto),
            is_redelivered: handed.info.delivery.redelivered,
            notes: handed.info.notes(),
        };
        let start = sender.output.len();
        sender.begin_message(&handed.message, standing);
        let Some(large_send) = handed.large_send else {
            return end_message(&handed.message, sender.output);
        };
        let head = sender.output.split_off(start);
        outlet.send_large(
            sender.output,
            &handed.message,
            large_send,
            move |message, output| {
                output.extend_from_slice(&head);
                end_message(message, output);
            },
        );
    }

    pub fn named(&self, frame: &Frame<'_>, version: Version) -> Result<DeliveryId, Failure> {
        let numbers = |text: &str| {
            let (consumer, tag) = text
                .strip_prefix(&self.session_name)?
                .strip_prefix('@')?
                .split_once('@')?;
            Some((consumer.parse().ok()?, tag.parse().ok()?))
        };
        let header = version.ack_header();
        numbers(frame.required(header)?).ok_or_else(|| {
            Failure::invalid_header(
                header,
                "the message-id of a message that came on this connection",
            )
        })
    }

    pub fn settle(
        &mut self,
        (consumer, tag): DeliveryId,
        verdict: Verdict,
        session: &mut Session<Awaited>,
    ) -> Result<(), SessionError> {
        for (_, earlier) in self
            .cumulative
            .extract_if((consumer, 0)..(consumer, tag), |_| true)
        {
            if session.is_unsettled(earlier) {
                session.settle(Tags::One(earlier), verdict, Awaited::default())?;
            }
        }
        self.cumulative.remove(&(consumer, tag));
        session.settle(Tags::One(tag), verdict, Awaited::default())
    }

    pub fn forget_released(&mut self, session: &Session<Awaited>) {
        if session.has_released_most_of(self.cumulative.len()) {
            self.cumulative
                .retain(|(_, tag)| session.is_unsettled(*tag));
        }
    }
}

fn end_message(message: &Message, output: &mut Vec<u8>) {
    output.extend_from_slice(message.body());
    output.extend_from_slice(FRAME_END);
}
