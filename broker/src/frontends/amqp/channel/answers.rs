//! Turns the outcomes of a session's requests into frames.

use postern_protocol::Message;
use postern_protocol::amqp::content::delivered_properties;
use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Failure, Method, MethodId};
use postern_queue::Objection;

use super::awaited::Awaited;
use super::deliveries::write_fetched;
use crate::frontends::amqp::errors;
use crate::session::{Copies, Done, Outcome, SessionError};

pub struct Answers<'a, 'b> {
    sender: &'a mut Sender<'b>,
    /// A run of confirms that will go out as one: its last sequence, and whether it has several.
    confirmed: Option<(u64, bool)>,
    is_commit_partial: &'a mut bool,
    first_mishap: Option<Mishap>,
}

/// What closes a channel after its method was taken.
enum Mishap {
    Session(MethodId, SessionError),
    PartialCommit,
}

impl<'a, 'b> Answers<'a, 'b> {
    pub fn new(sender: &'a mut Sender<'b>, is_commit_partial: &'a mut bool) -> Self {
        Self {
            sender,
            confirmed: None,
            is_commit_partial,
            first_mishap: None,
        }
    }

    pub fn add(&mut self, awaited: Awaited, outcome: Outcome) {
        if let Err(mishap) = self.write(awaited, outcome) {
            self.first_mishap.get_or_insert(mishap);
        }
    }

    /// Returns what closes the channel, if anything does.
    pub fn finish(mut self, vhost: &str) -> Option<Failure> {
        self.send_confirms();
        Some(match self.first_mishap? {
            Mishap::Session(method, error) => errors::failure(error, vhost).during(method),
            Mishap::PartialCommit => Code::PreconditionFailed
                .because("partial tx completion: a queue was full")
                .during(MethodId::COMMIT),
        })
    }

    fn write(&mut self, awaited: Awaited, outcome: Outcome) -> Result<(), Mishap> {
        if !matches!(awaited, Awaited::Publish { .. } | Awaited::Nothing) {
            self.send_confirms();
        }
        match (awaited, outcome) {
            (
                Awaited::Publish {
                    sequence,
                    to_return,
                },
                outcome,
            ) => {
                return self.published(sequence, to_return, outcome);
            }
            (Awaited::Consume { .. }, Err(error)) => {
                return Err(Mishap::Session(MethodId::CONSUME, error));
            }
            (Awaited::Nothing | Awaited::Consume { no_wait: true, .. }, _) => {}
            (Awaited::Consume { tag, .. }, _) => self
                .sender
                .method(Method::BasicConsumeOk { consumer_tag: &tag }),
            (Awaited::Cancel(tag), _) => self
                .sender
                .method(Method::BasicCancelOk { consumer_tag: &tag }),
            (
                Awaited::Get,
                Ok(Done::Fetched {
                    handed: Some(handed),
                    left,
                }),
            ) => write_fetched(self.sender, &handed.info, &handed.message, left),
            // A large message has gone out as a notice.
            (Awaited::Get, Ok(Done::Noted)) => {}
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
        if let (Some(message), Ok(Done::Published(Copies { queues: 0, .. }))) =
            (to_return, &outcome)
        {
            self.send_confirms();
            self.sender.method(Method::BasicReturn {
                code: Code::NoRoute as u16,
                text: Code::NoRoute.name(),
                exchange: message.exchange(),
                routing_key: message.routing_key(),
            });
            self.sender
                .content(&delivered_properties(&message, None), message.body());
        }
        let Err(error) = outcome else {
            self.confirmed = sequence.map(|sequence| (sequence, self.confirmed.is_some()));
            return Ok(());
        };
        // Without its nack, a later confirm of several would cover this one too.
        self.send_confirms();
        if let Some(delivery_tag) = sequence {
            self.sender.method(Method::BasicNack {
                delivery_tag,
                multiple: false,
                requeue: false,
            });
        }
        *self.is_commit_partial = true;
        match error {
            SessionError::Queue {
                objection: Objection::Full,
                ..
            } => Ok(()),
            error => Err(Mishap::Session(MethodId::PUBLISH, error)),
        }
    }

    fn send_confirms(&mut self) {
        if let Some((delivery_tag, multiple)) = self.confirmed.take() {
            self.sender.method(Method::BasicAck {
                delivery_tag,
                multiple,
            });
        }
    }
}
