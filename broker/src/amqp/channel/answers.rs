//! Turns what a session reports into frames.

use std::task::Context;

use postern_protocol::amqp::content::delivered_properties;
use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, Method, MethodId};
use postern_protocol::{Message, STREAM_OFFSET};

use super::Channel;
use crate::amqp::errors;
use crate::amqp::topology::count;
use crate::connection::OUTPUT_LIMIT;
use crate::queue::{DeliveryKind, Objection};
use crate::session::{Copies, DeliveryTag, Done, Handed, Notice, Outcome, SessionError};

/// What the answer to a pipelined method will need.
pub enum Awaited {
    Nothing,
    Publish { sequence: Option<u64>, to_return: Option<Message> },
    Consume { tag: String, no_wait: bool },
    Cancel(String),
    Get,
    Commit,
}

struct Answers<'a, 'b> {
    sender: &'a mut Sender<'b>,
    /// A run of confirms that will go out as one: its last sequence, and whether it has several.
    confirmed: Option<(u64, bool)>,
    is_commit_partial: &'a mut bool,
}

impl Channel {
    pub(super) fn write_answers(&mut self, sender: &mut Sender<'_>) {
        let mut answers =
            Answers { sender, confirmed: None, is_commit_partial: &mut self.publishing.is_commit_partial };
        let mut first_error = None;
        self.session.take_outcomes(|awaited, outcome| {
            let result = answers.write(awaited, outcome);
            first_error = first_error.take().or(result.err());
        });
        answers.send_confirms();
        match first_error {
            Some(Mishap::Session(method, error)) => {
                self.fail(errors::failure(error, self.session.client().vhost()).during(method))
            }
            Some(Mishap::PartialCommit) => self.fail(
                Code::PreconditionFailed
                    .because("partial tx completion: a queue was full")
                    .during(MethodId::COMMIT),
            ),
            None => {}
        }
    }

    pub fn deliver(&mut self, context: &mut Context<'_>, sender: &mut Sender<'_>) {
        while let Some((consumer_tag, mailbox)) = &mut self.consuming.mailbox
            && sender.output.len() < OUTPUT_LIMIT
            && let Some(message) = mailbox.poll(context)
        {
            write_deliver(sender, consumer_tag, self.session.next_tag(), false, &message);
            sender.content(&delivered_properties(&message, None), message.body());
        }
        if self.closure.is_none()
            && let Err(failure) = self.write_notices(sender)
        {
            self.fail(failure);
        }
    }

    fn write_notices(&mut self, sender: &mut Sender<'_>) -> Result<(), Failure> {
        let (consuming, mut outcome) = (&mut self.consuming, Ok(()));
        self.session.take_notices(|notice| {
            match notice {
                Notice::Delivery(handed) => {
                    let Handed { tag, delivery, .. } = &handed;
                    let consumer_tag = consuming.tags.get(&delivery.consumer).map_or("", String::as_str);
                    write_deliver(sender, consumer_tag, *tag, delivery.redelivered, &delivery.message);
                    write_content(sender, &handed);
                }
                Notice::Cancelled { consumer, .. } => {
                    if let Some(tag) =
                        consuming.tags.remove(&consumer).filter(|_| consuming.hears_of_cancellations)
                    {
                        sender.method(Method::BasicCancel { consumer_tag: &tag, no_wait: true });
                    }
                }
                Notice::Overdue(timeout) => {
                    let (channel, millis) = (sender.channel, timeout.as_millis());
                    let cause = format_args!(
                        "delivery acknowledgement on channel {channel} timed out after {millis} ms"
                    );
                    outcome = Err(Code::PreconditionFailed.because(cause));
                }
            }
            outcome.is_ok() && sender.output.len() < OUTPUT_LIMIT
        });
        outcome
    }
}

/// What closes a channel after its method was taken.
enum Mishap {
    Session(MethodId, SessionError),
    PartialCommit,
}

impl Answers<'_, '_> {
    fn write(&mut self, awaited: Awaited, outcome: Outcome) -> Result<(), Mishap> {
        if !matches!(awaited, Awaited::Publish { .. } | Awaited::Nothing) {
            self.send_confirms();
        }
        match (awaited, outcome) {
            (Awaited::Publish { sequence, to_return }, outcome) => {
                return self.published(sequence, to_return, outcome);
            }
            (Awaited::Consume { .. }, Err(error)) => return Err(Mishap::Session(MethodId::CONSUME, error)),
            (Awaited::Nothing | Awaited::Consume { no_wait: true, .. }, _) => {}
            (Awaited::Consume { tag, .. }, _) => {
                self.sender.method(Method::BasicConsumeOk { consumer_tag: &tag })
            }
            (Awaited::Cancel(tag), _) => self.sender.method(Method::BasicCancelOk { consumer_tag: &tag }),
            (Awaited::Get, Ok(Done::Fetched { handed: Some(handed), left })) => {
                let (delivery_tag, redelivered, message) =
                    (handed.tag, handed.delivery.redelivered, &handed.delivery.message);
                let (exchange, routing_key, messages) =
                    (message.exchange(), message.routing_key(), count(left));
                self.sender.method(Method::BasicGetOk {
                    delivery_tag,
                    redelivered,
                    exchange,
                    routing_key,
                    messages,
                });
                write_content(self.sender, &handed);
            }
            (Awaited::Get, _) => self.sender.method(Method::BasicGetEmpty),
            (Awaited::Commit, _) if *self.is_commit_partial => return Err(Mishap::PartialCommit),
            (Awaited::Commit, _) => self.sender.method(Method::TxCommitOk),
        }
        Ok(())
    }

    fn published(
        &mut self,
        sequence: Option<u64>,
        to_return: Option<Message>,
        outcome: Outcome,
    ) -> Result<(), Mishap> {
        if let (Some(message), Ok(Done::Published(Copies { queues: 0, .. }))) = (to_return, &outcome) {
            let (code, text) = (Code::NoRoute as u16, Code::NoRoute.name());
            self.send_confirms();
            self.sender.method(Method::BasicReturn {
                code,
                text,
                exchange: message.exchange(),
                routing_key: message.routing_key(),
            });
            self.sender.content(&delivered_properties(&message, None), message.body());
        }
        let Err(error) = outcome else {
            self.confirmed = sequence.map(|sequence| (sequence, self.confirmed.is_some()));
            return Ok(());
        };
        // Without its nack, a later confirm of several would cover this one too.
        self.send_confirms();
        sequence.into_iter().for_each(|delivery_tag| {
            self.sender.method(Method::BasicNack { delivery_tag, multiple: false, requeue: false })
        });
        *self.is_commit_partial = true;
        match error {
            SessionError::Queue { objection: Objection::Full, .. } => Ok(()),
            error => Err(Mishap::Session(MethodId::PUBLISH, error)),
        }
    }

    fn send_confirms(&mut self) {
        if let Some((delivery_tag, multiple)) = self.confirmed.take() {
            self.sender.method(Method::BasicAck { delivery_tag, multiple });
        }
    }
}

fn write_deliver(
    sender: &mut Sender<'_>,
    consumer_tag: &str,
    delivery_tag: DeliveryTag,
    redelivered: bool,
    message: &Message,
) {
    let (exchange, routing_key) = (message.exchange(), message.routing_key());
    sender.method(Method::BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key });
}

fn write_content(sender: &mut Sender<'_>, Handed { delivery, .. }: &Handed) {
    let note = match (delivery.kind, delivery.count - 1) {
        (DeliveryKind::Claim { counts_failures: true, .. }, failures @ 1..) => {
            Some(("x-delivery-count", failures.into()))
        }
        _ => delivery.offset().map(|offset| (STREAM_OFFSET, offset)),
    };
    sender.content(&delivered_properties(&delivery.message, note), delivery.message.body());
}
