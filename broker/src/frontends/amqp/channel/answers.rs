//! Turns the outcomes of a session's requests into frames.

use postern_protocol::Message;
use postern_protocol::amqp::content::delivered_properties;
use postern_protocol::amqp::frame::Sender;
use postern_protocol::amqp::{Code, Method, MethodId};

use super::Channel;
use super::deliveries::write_fetched;
use crate::frontends::amqp::errors;
use crate::session::{Copies, Done, Outcome, SessionError};
use postern_queue::Objection;

/// What the answer to a pipelined method will need.
pub enum Awaited {
    Nothing,
    Publish {
        sequence: Option<u64>,
        to_return: Option<Message>,
    },
    Consume {
        tag: String,
        no_wait: bool,
    },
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
        let mut answers = Answers {
            sender,
            confirmed: None,
            is_commit_partial: &mut self.publishing.is_commit_partial,
        };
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
            ) => write_fetched(self.sender, &handed.label, &handed.message, left),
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
            let (code, text) = (Code::NoRoute as u16, Code::NoRoute.name());
            self.send_confirms();
            self.sender.method(Method::BasicReturn {
                code,
                text,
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
        sequence.into_iter().for_each(|delivery_tag| {
            self.sender.method(Method::BasicNack {
                delivery_tag,
                multiple: false,
                requeue: false,
            })
        });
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
