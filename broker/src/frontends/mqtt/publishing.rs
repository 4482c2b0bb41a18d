//! A client's PUBLISH and PUBREL, and the answers to them.

use std::collections::BTreeMap;

use postern_protocol::Message;
use postern_protocol::mqtt::Acknowledgement::{PubAck, PubComp, PubRec};
use postern_protocol::mqtt::{Failure, PacketId, Publish, Qos, Reason, Version};

use super::errors::failure;
use super::sessions::{Handshakes, Stored};
use super::steps::{Awaited, Step, Steps};
use super::terms::{RECEIVE_MAXIMUM, TOPIC_ALIAS_MAXIMUM, Terms};
use crate::session::{Client, Done};

#[derive(Default)]
pub struct Publishing {
    topics_by_alias: BTreeMap<u16, String>,
}

impl Publishing {
    pub fn take(
        &mut self,
        publish: Publish<'_>,
        terms: &Terms,
        client: &mut Client,
        stored: &mut Stored,
        steps: &mut Steps,
    ) -> Result<(), Failure> {
        let publish = self.with_topic(publish)?;
        let (qos, id, received) = (publish.qos, publish.id, &mut stored.handshakes.received);
        let receipt = || Step::Answer(Awaited::Reply(PubRec, id, Reason::Success));
        if qos == Qos::ExactlyOnce && received.contains(&id) {
            steps.push(receipt(), None);
            return Ok(());
        } else if qos == Qos::ExactlyOnce
            && terms.version == Version::V5
            && received.len() >= usize::from(RECEIVE_MAXIMUM)
        {
            return Err(Reason::ReceiveMaximumExceeded.because(format_args!(
                "at most {RECEIVE_MAXIMUM} publishes may await their PUBREL"
            )));
        }
        let has_no_local = stored
            .record
            .subscriptions
            .values()
            .any(|options| options.is_no_local);
        let message = match checked_message(
            &publish,
            client,
            has_no_local.then_some(&stored.key.client_id),
        ) {
            Ok(message) => message,
            Err(refusal) if can_be_told(terms, qos, &refusal) => {
                steps.push(
                    Step::Answer(Awaited::Refusal(qos, id, refusal.into())),
                    None,
                );
                return Ok(());
            }
            Err(refusal) => return Err(refusal),
        };
        received.extend((qos == Qos::ExactlyOnce).then_some(id));
        if publish.is_retained {
            steps.require_write().retained.push(message.clone());
        }
        if qos == Qos::ExactlyOnce && terms.is_lasting {
            // The message and its packet identifier are committed together, so a repeat is known at any node.
            steps.push(receipt(), Some(&message));
            steps.require_write().posted.push(message);
        } else {
            steps.push(Step::Publish(message.clone(), qos, id), Some(&message));
        }
        Ok(())
    }

    fn with_topic<'a>(&'a mut self, mut publish: Publish<'a>) -> Result<Publish<'a>, Failure> {
        let Some(alias) = publish.properties.topic_alias else {
            return Ok(publish);
        };
        if !(1..=TOPIC_ALIAS_MAXIMUM).contains(&alias) {
            return Err(Reason::TopicAliasInvalid.because(format_args!(
                "a topic alias must be 1 to {TOPIC_ALIAS_MAXIMUM}"
            )));
        } else if !publish.topic.is_empty() {
            self.topics_by_alias.insert(alias, publish.topic.to_owned());
        }
        let unknown = || {
            Reason::ProtocolError.because(format_args!(
                "topic alias {alias} has not been given a topic on this connection"
            ))
        };
        publish.topic = self.topics_by_alias.get(&alias).ok_or_else(unknown)?;
        Ok(publish)
    }
}

fn checked_message(
    publish: &Publish<'_>,
    client: &mut Client,
    publisher: Option<&str>,
) -> Result<Message, Failure> {
    let message = publish.to_message(client.new_message_id(), client.now(), publisher)?;
    client.check_message(&message).map_err(failure)?;
    Ok(message)
}

pub fn release(id: PacketId, terms: &Terms, handshakes: &mut Handshakes, steps: &mut Steps) {
    let was_known = handshakes.received.remove(&id);
    if was_known && terms.is_lasting {
        steps.require_write();
    }
    let reason = if was_known {
        Reason::Success
    } else {
        Reason::PacketIdentifierNotFound
    };
    steps.push(Step::Answer(Awaited::Reply(PubComp, id, reason)), None);
}

/// Otherwise the connection ends, since the client would take silence or an acknowledgement for success.
fn can_be_told(terms: &Terms, qos: Qos, refusal: &Failure) -> bool {
    terms.version == Version::V5
        && qos != Qos::AtMostOnce
        && refusal.reason != Reason::PacketTooLarge
}

pub fn answer(
    qos: Qos,
    id: PacketId,
    outcome: Result<Done, Failure>,
    terms: &Terms,
    output: &mut Vec<u8>,
) -> Result<(), Failure> {
    let kind = if qos == Qos::ExactlyOnce {
        PubRec
    } else {
        PubAck
    };
    match outcome {
        Ok(_) if qos == Qos::AtMostOnce => {}
        Ok(Done::Published(copies)) if copies.queues == 0 => {
            terms
                .sender(output)
                .acknowledge(kind, id, Reason::NoMatchingSubscribers)
        }
        Ok(_) => terms.sender(output).acknowledge(kind, id, Reason::Success),
        // QoS 0 promises nothing, and the full queue counts it.
        Err(refusal) if qos == Qos::AtMostOnce && refusal.reason == Reason::QuotaExceeded => {}
        Err(refusal) if can_be_told(terms, qos, &refusal) => {
            let cause = if terms.wants_causes {
                &refusal.cause
            } else {
                ""
            };
            terms
                .sender(output)
                .refuse_publish(kind, id, refusal.reason, cause);
        }
        Err(refusal) => return Err(refusal),
    }
    Ok(())
}
