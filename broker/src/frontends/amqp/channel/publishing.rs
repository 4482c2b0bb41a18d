//! Puts a published message together from its frames, and checks it.

use std::mem::take;

use postern_protocol::amqp::content::Published;
use postern_protocol::amqp::frame::{ContentHeader, Frame, Kind};
use postern_protocol::amqp::{Code, Failure, MethodId, Properties};
use postern_protocol::{MessageId, MessageLimits, Timestamp};

use super::Channel;
use super::answers::Awaited;
use crate::session::REPLY_QUEUE;

/// A buffer that is no larger is used again for the next message.
const KEPT_CAPACITY: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expected {
    #[default]
    Method,
    Header,
    /// This many more bytes.
    Body(usize),
}

#[derive(Default)]
pub struct Publishing {
    expected: Expected,
    exchange: String,
    routing_key: String,
    is_mandatory: bool,
    properties: Vec<u8>,
    /// Grows with what arrives, whatever size was declared.
    body: Vec<u8>,
    /// `None` unless the channel is in confirm mode.
    pub last_sequence: Option<u64>,
    /// A full queue has refused a message of the transaction that is being committed.
    pub is_commit_partial: bool,
}

impl Publishing {
    pub fn begin(&mut self, exchange: &str, routing_key: &str, is_mandatory: bool) {
        exchange.clone_into(&mut self.exchange);
        routing_key.clone_into(&mut self.routing_key);
        (self.expected, self.is_mandatory) = (Expected::Header, is_mandatory);
    }

    pub fn expects_content(&self) -> bool {
        self.expected != Expected::Method
    }

    pub fn held_bytes(&self) -> usize {
        self.properties.len() + self.body.len()
    }

    /// Of the body that is under way.
    pub fn declared_bytes(&self) -> usize {
        if let Expected::Body(left) = self.expected {
            self.body.len() + left
        } else {
            0
        }
    }

    pub fn abandon(&mut self) {
        (self.expected, self.body) = Default::default();
        self.properties.clear();
        self.properties.shrink_to(KEPT_CAPACITY);
    }

    /// Returns how long the body is.
    fn take_header(&mut self, payload: &[u8], limits: MessageLimits) -> Result<usize, Failure> {
        let ContentHeader {
            class,
            body_size,
            properties,
        } = ContentHeader::parse(payload).map_err(|error| Failure::from(error).of_no_method())?;
        if class != MethodId::BASIC_CLASS {
            return Err(Code::UnexpectedFrame.because(format_args!(
                "expected content of the basic class, not of class {class}"
            )));
        }
        limits
            .check_body(body_size)
            .map_err(|excess| Code::PreconditionFailed.because(excess))?;
        self.properties.extend_from_slice(properties);
        Ok(body_size as usize)
    }
}

impl Channel {
    pub(super) fn take_content(
        &mut self,
        Frame { kind, payload, .. }: Frame<'_>,
    ) -> Result<(), Failure> {
        let publishing = &mut self.publishing;
        let (left, part) = match (publishing.expected, kind) {
            (Expected::Header, Kind::Header) => (
                publishing.take_header(payload, self.session.client().message_limits())?,
                &[][..],
            ),
            (Expected::Body(left), Kind::Body) => {
                let too_long =
                    || Code::FrameError.because("a body is longer than its content header says");
                (
                    left.checked_sub(payload.len()).ok_or_else(too_long)?,
                    payload,
                )
            }
            (Expected::Method, _) => {
                return Err(Code::UnexpectedFrame
                    .because("expected a method, but got content")
                    .of_no_method());
            }
            (Expected::Header, _) => {
                return Err(Code::UnexpectedFrame.because("expected a content header"));
            }
            (Expected::Body(_), _) => {
                return Err(Code::UnexpectedFrame.because("expected a content body"));
            }
        };
        if left == 0 && publishing.body.is_empty() {
            return self.publish(part);
        }
        publishing.body.extend_from_slice(part);
        publishing.expected = Expected::Body(left);
        if left == 0 {
            let body = take(&mut publishing.body);
            self.publish(&body)?;
        }
        Ok(())
    }

    fn publish(&mut self, body: &[u8]) -> Result<(), Failure> {
        let Publishing {
            exchange,
            routing_key,
            properties,
            ..
        } = &self.publishing;
        let (mut properties, user) = (Properties::parse(properties)?, self.session.client().user());
        if properties
            .user_id
            .is_some_and(|claimed| claimed != user.as_bytes())
        {
            let cause =
                format_args!("the user_id property is not '{user}', the authenticated user");
            return Err(Code::PreconditionFailed.because(cause));
        }
        if properties.reply_to == Some(REPLY_QUEUE.as_bytes()) {
            let missing = || Code::PreconditionFailed.because("fast reply consumer does not exist");
            properties.reply_to = Some(
                self.consuming
                    .mailbox
                    .as_ref()
                    .ok_or_else(missing)?
                    .1
                    .name
                    .as_bytes(),
            );
        }
        let published = Published {
            exchange,
            routing_key,
            properties,
            body,
        };
        let message =
            published.into_message(MessageId::from_random(rand::random()), Timestamp::now())?;
        let publishing = &mut self.publishing;
        publishing.abandon();
        publishing.last_sequence = publishing.last_sequence.map(|last| last + 1);
        let to_return = publishing.is_mandatory.then(|| message.clone());
        let awaited = Awaited::Publish {
            sequence: publishing.last_sequence,
            to_return,
        };
        self.on_session(|session| session.publish(awaited, message))
    }
}
