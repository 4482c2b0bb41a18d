//! Writes a session's deliveries, and follows each until the client has acknowledged it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use postern_protocol::mqtt::Acknowledgement::PubRel;
use postern_protocol::mqtt::message::Published;
use postern_protocol::mqtt::{PacketId, Publish, Qos, Reason};
use postern_protocol::{Message, Timestamp};
use postern_queue::{DeliveryKind, Seq};

use super::consumers::Source;
use super::matching::match_of;
use super::sessions::{Handshakes, Stored};
use super::steps::{Awaited, Step, Steps};
use super::terms::Terms;
use crate::frontends::connection::Outlet;
use crate::session::{ClientDelivery, DeliveryTag, SentFlag};

/// A message in the session's own queue takes its packet identifier from its seq, and so has it again at any node.
const OWN_IDS: u64 = 1 << 15;
const OTHER_IDS: RangeInclusive<PacketId> = OWN_IDS as PacketId + 1..=PacketId::MAX;

/// What the client is to send next for a delivery.
enum Due {
    Acknowledgement(DeliveryTag),
    Receipt(DeliveryTag, Seq),
    Completion,
}

#[derive(Default)]
pub struct Deliveries {
    in_flight: BTreeMap<PacketId, Due>,
    last_other_id: PacketId,
    /// Its packet identifier is still in use.
    blocked: Option<Box<(PacketId, ClientDelivery, Source)>>,
    /// Those that need no word from the client. A large one's row may be read again until it has been sent.
    pub finished: Vec<(DeliveryTag, Option<SentFlag>)>,
    /// Those that the client cannot be sent.
    pub undeliverable: Vec<DeliveryTag>,
    /// Each topic's alias is its place, from 1.
    aliased_topics: Vec<String>,
}

/// Where and how one round of deliveries is written.
pub struct Target<'a> {
    pub terms: &'a Terms,
    pub stored: &'a Stored,
    pub now: Timestamp,
}

impl Deliveries {
    pub fn resume(handshakes: &Handshakes, terms: &Terms, output: &mut Vec<u8>) -> Self {
        let ids = handshakes.released.keys();
        ids.clone().for_each(|id| {
            terms
                .sender(output)
                .acknowledge(PubRel, *id, Reason::Success)
        });
        Self {
            in_flight: ids.map(|id| (*id, Due::Completion)).collect(),
            ..Self::default()
        }
    }

    pub fn takes_more(&self, terms: &Terms) -> bool {
        self.in_flight.len() < usize::from(terms.window) && self.blocked.is_none()
    }

    pub fn take_unblocked(&mut self) -> Option<(ClientDelivery, Source)> {
        let (_, delivery, source) = *self
            .blocked
            .take_if(|blocked| !self.in_flight.contains_key(&blocked.0))?;
        Some((delivery, source))
    }

    pub fn write(
        &mut self,
        handed: ClientDelivery,
        source: &Source,
        target: &Target<'_>,
        output: &mut Vec<u8>,
        outlet: &mut Outlet,
    ) {
        let (tag, delivery, published) = (
            handed.info.tag,
            &handed.info.delivery,
            Published::of(&handed.message),
        );
        let is_own_row = source.is_none() && matches!(delivery.kind, DeliveryKind::InFlight { .. });
        let own_id = is_own_row.then_some((delivery.seq % OWN_IDS) as PacketId + 1);
        if !published.has_valid_topic() {
            return self.undeliverable.push(tag);
        }
        let Some(found) = match_of(&handed.message, &published, source, target.stored) else {
            // The client may have had it before it unsubscribed, and then keeps its identifier until it is released.
            let may_be_held = delivery.redelivered && published.qos == Qos::ExactlyOnce;
            if let Some(id) = own_id.filter(|id| may_be_held && !self.in_flight.contains_key(id)) {
                target
                    .terms
                    .sender(output)
                    .acknowledge(PubRel, id, Reason::Success);
            }
            return self.finished.push((tag, None));
        };
        let qos = if is_own_row {
            found.qos
        } else {
            found.qos.min(Qos::AtLeastOnce)
        };
        let id = if qos == Qos::AtMostOnce {
            0
        } else {
            own_id.unwrap_or_else(|| self.next_other_id())
        };
        if self.in_flight.contains_key(&id) {
            self.blocked = Some(Box::new((id, handed, source.clone())));
            return;
        }
        let seconds_left = delivery
            .expires_at
            .map(|end| end.since(target.now).as_secs().clamp(1, u32::MAX.into()) as u32);
        let mut publish = Publish {
            topic: &published.topic,
            qos,
            id,
            is_duplicate: delivery.redelivered && qos != Qos::AtMostOnce,
            is_retained: found.is_retained,
            properties: published.properties(seconds_left),
            payload: handed.message.body(),
        };
        publish.properties.subscription_ids = found.subscription_ids;
        let start = output.len();
        if !self.begin(publish, target.terms, output) {
            return self.undeliverable.push(tag);
        }
        match qos {
            Qos::AtMostOnce => self.finished.push((
                tag,
                handed.large_send.as_ref().map(|large| large.sent.clone()),
            )),
            Qos::AtLeastOnce => _ = self.in_flight.insert(id, Due::Acknowledgement(tag)),
            Qos::ExactlyOnce => _ = self.in_flight.insert(id, Due::Receipt(tag, delivery.seq)),
        }
        let Some(large_send) = handed.large_send else {
            return output.extend_from_slice(handed.message.body());
        };
        let header = output.split_off(start);
        let encode = move |message: &Message, output: &mut Vec<u8>| {
            output.extend_from_slice(&header);
            output.extend_from_slice(message.body());
        };
        outlet.send_large(output, &handed.message, large_send, encode);
    }

    /// The first topics get aliases. Returns false if the packet is too large for the client.
    fn begin(&mut self, mut publish: Publish<'_>, terms: &Terms, output: &mut Vec<u8>) -> bool {
        let (topic, count) = (publish.topic, self.aliased_topics.len());
        let known = self.aliased_topics.iter().position(|each| each == topic);
        let new = Some(count).filter(|_| known.is_none() && count < usize::from(terms.aliases));
        publish.properties.topic_alias = known.or(new).map(|index| index as u16 + 1);
        publish.topic = if known.is_some() { "" } else { topic };
        let fits = terms.sender(output).begin_publish(&publish);
        self.aliased_topics
            .extend(new.filter(|_| fits).map(|_| topic.to_owned()));
        fits
    }

    /// The window is far smaller than their range.
    fn next_other_id(&mut self) -> PacketId {
        let later = OTHER_IDS.skip(usize::from(
            self.last_other_id.saturating_sub(OWN_IDS as PacketId),
        ));
        self.last_other_id = later
            .chain(OTHER_IDS)
            .find(|id| !self.in_flight.contains_key(id))
            .unwrap_or(PacketId::MAX);
        self.last_other_id
    }

    pub fn take_puback(&mut self, id: PacketId, steps: &mut Steps) {
        if let Some(&Due::Acknowledgement(tag)) = self.in_flight.get(&id) {
            self.in_flight.remove(&id);
            steps.push(Step::Ack(tag, Awaited::Nothing), None);
        }
    }

    /// PUBREL follows once the message has left its queue.
    pub fn take_pubrec(
        &mut self,
        id: PacketId,
        is_refused: bool,
        terms: &Terms,
        handshakes: &mut Handshakes,
        steps: &mut Steps,
    ) {
        let step = match self.in_flight.get(&id) {
            Some(&Due::Receipt(tag, _)) if is_refused => {
                self.in_flight.remove(&id);
                Step::Ack(tag, Awaited::Nothing)
            }
            Some(&Due::Receipt(tag, seq)) => {
                self.in_flight.insert(id, Due::Completion);
                if terms.is_lasting {
                    handshakes.released.insert(id, seq);
                    steps.require_write();
                }
                Step::Ack(tag, Awaited::Reply(PubRel, id, Reason::Success))
            }
            None if !is_refused => {
                Step::Answer(Awaited::Reply(PubRel, id, Reason::PacketIdentifierNotFound))
            }
            _ => return,
        };
        steps.push(step, None);
    }

    pub fn take_pubcomp(&mut self, id: PacketId, handshakes: &mut Handshakes, steps: &mut Steps) {
        if let Some(Due::Completion) = self.in_flight.get(&id) {
            self.in_flight.remove(&id);
            if handshakes.released.remove(&id).is_some() {
                steps.require_write();
            }
        }
    }
}
