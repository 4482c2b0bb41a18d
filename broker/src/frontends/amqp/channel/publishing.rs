//! Puts a published message together from its frames, and checks it.

use std::mem::take;

use postern_protocol::MessageLimits;
use postern_protocol::amqp::content::Published;
use postern_protocol::amqp::frame::{ContentHeader, Frame, Kind};
use postern_protocol::amqp::{Code, Failure, MethodId, Properties};

use super::awaited::Awaited;
use crate::frontends::amqp::errors::Error;
use crate::session::{Mailbox, REPLY_QUEUE, Session};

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
        self.expected = Expected::Header;
        self.is_mandatory = is_mandatory;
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
        self.expected = Expected::Method;
        self.body = Vec::new();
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

    /// `replies` is where this channel gets direct replies, if it has asked for them.
    pub fn take_content(
        &mut self,
        frame: Frame<'_>,
        session: &mut Session<Awaited>,
        replies: Option<&Mailbox>,
    ) -> Result<(), Error> {
        let (left, part) = self.split_content(frame, session.client().message_limits())?;
        if left == 0 && self.body.is_empty() {
            return self.publish(part, session, replies);
        }
        if self.body.is_empty() {
            // Enough to spare most bodies a copy, and never far more than has arrived.
            self.body.reserve((part.len() + left).min(8 * part.len()));
        }
        self.body.extend_from_slice(part);
        self.expected = Expected::Body(left);
        if left == 0 {
            let body = take(&mut self.body);
            self.publish(&body, session, replies)?;
        }
        Ok(())
    }

    /// Returns how much of the body is still to come, and the part that this frame has.
    fn split_content<'a>(
        &mut self,
        frame: Frame<'a>,
        limits: MessageLimits,
    ) -> Result<(usize, &'a [u8]), Failure> {
        let unexpected = |cause| Code::UnexpectedFrame.because(cause);
        match (self.expected, frame.kind) {
            (Expected::Header, Kind::Header) => Ok((self.take_header(frame.payload, limits)?, &[])),
            (Expected::Body(left), Kind::Body) => match left.checked_sub(frame.payload.len()) {
                Some(left) => Ok((left, frame.payload)),
                None => {
                    Err(Code::FrameError.because("a body is longer than its content header says"))
                }
            },
            (Expected::Method, _) => {
                Err(unexpected("expected a method, but got content").of_no_method())
            }
            (Expected::Header, _) => Err(unexpected("expected a content header")),
            (Expected::Body(_), _) => Err(unexpected("expected a content body")),
        }
    }

    fn publish(
        &mut self,
        body: &[u8],
        session: &mut Session<Awaited>,
        replies: Option<&Mailbox>,
    ) -> Result<(), Error> {
        let client = session.client();
        let user = client.user();
        let mut properties = Properties::parse(&self.properties).map_err(Failure::from)?;
        if properties
            .user_id
            .is_some_and(|id| !client.may_claim_user(id))
        {
            let cause =
                format_args!("the user_id property is not '{user}', the authenticated user");
            return Err(Code::PreconditionFailed.because(cause).into());
        }
        if properties.reply_to == Some(REPLY_QUEUE.as_bytes()) {
            let missing = || Code::PreconditionFailed.because("fast reply consumer does not exist");
            properties.reply_to = Some(replies.ok_or_else(missing)?.name.as_bytes());
        }
        let published = Published {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            properties,
            body,
        };
        let message = published.into_message(client.new_message_id(), client.now())?;
        self.abandon();
        self.last_sequence = self.last_sequence.map(|last| last + 1);
        let awaited = Awaited::Publish {
            sequence: self.last_sequence,
            to_return: self.is_mandatory.then(|| message.clone()),
        };
        Ok(session.publish(awaited, message)?)
    }
}
