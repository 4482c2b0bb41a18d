//! Keeps a client's requests in order while some of them wait for a write of its session's row.
//!
//! A retained message is stored before it is routed, and a step of QoS 2 before it is answered. All that gathers during
//! one write goes in the next.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_memory::Share;
use postern_protocol::Message;
use postern_protocol::mqtt::{Acknowledgement, Failure, PacketId, Qos, Reason};
use postern_queue::{ConsumerNumber, Verdict, weight};

use super::errors::{failure, row_failure};
use super::sessions::{Effects, MqttSessions, RowError, Stored};
use crate::session::{DeliveryTag, Session, Tags};

const STEP_BYTES: usize = 128;

/// What is to be done once a request has its outcome.
pub enum Awaited {
    Nothing,
    Publish(Qos, PacketId),
    Refusal(Qos, PacketId, Box<Failure>),
    Reply(Acknowledgement, PacketId, Reason),
    Consuming(ConsumerNumber),
}

pub enum Step {
    Publish(Message, Qos, PacketId),
    Ack(DeliveryTag, Awaited),
    /// In its turn among the others' outcomes.
    Answer(Awaited),
}

pub struct Steps {
    /// Each with the bytes that it holds.
    waiting: VecDeque<(Step, usize)>,
    /// For the next write. `None` if none is needed.
    unsaved: Option<Effects>,
    /// With the number of steps that wait for it.
    write: Option<(LocalBoxFuture<'static, Result<(), RowError>>, usize)>,
    memory: Share,
}

impl Steps {
    pub fn new(memory: Share) -> Self {
        Self {
            waiting: VecDeque::new(),
            unsaved: None,
            write: None,
            memory,
        }
    }

    /// `message` is the one that it concerns.
    pub fn push(&mut self, step: Step, message: Option<&Message>) {
        let bytes = STEP_BYTES + message.map_or(0, weight);
        self.memory.hold(self.bytes() + bytes);
        self.waiting.push_back((step, bytes));
    }

    /// The steps from now on wait for a write of the handshakes, and of what is added to the result.
    pub fn require_write(&mut self) -> &mut Effects {
        self.unsaved.get_or_insert_default()
    }

    pub fn bytes(&self) -> usize {
        self.memory.held()
    }

    pub fn takes_more(&self) -> bool {
        self.bytes() < self.memory.limit()
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.unsaved.is_none() && self.write.is_none()
    }

    pub fn advance(
        &mut self,
        context: &mut Context<'_>,
        all: &MqttSessions,
        stored: &mut Stored,
        session: &mut Session<Awaited>,
    ) -> Result<(), Failure> {
        while !self.is_idle() {
            if self.write.is_none() {
                let write = self
                    .unsaved
                    .take()
                    .map(|effects| all.save_handshakes(stored, effects).boxed_local());
                self.write = write.map(|write| (write, self.waiting.len()));
            }
            let count = match &mut self.write {
                None => self.waiting.len(),
                Some((write, count)) => match write.poll_unpin(context) {
                    Poll::Pending => return Ok(()),
                    Poll::Ready(Ok(())) => *count,
                    Poll::Ready(Err(error)) => return Err(self.abandon(row_failure(error))),
                },
            };
            self.write = None;
            let (mut freed, mut outcome) = (0, Ok(()));
            for (step, bytes) in self.waiting.drain(..count) {
                freed += bytes;
                outcome = outcome.and(take(step, session));
            }
            self.memory.hold(self.bytes() - freed);
            outcome?;
        }
        self.waiting = VecDeque::new();
        Ok(())
    }

    fn abandon(&mut self, failure: Failure) -> Failure {
        (self.waiting, self.unsaved, self.write) = Default::default();
        self.memory.hold(0);
        failure
    }
}

fn take(step: Step, session: &mut Session<Awaited>) -> Result<(), Failure> {
    match step {
        Step::Publish(message, qos, id) => {
            if let Err(error) = session.publish(Awaited::Publish(qos, id), message) {
                session.answer_in_turn(Awaited::Refusal(qos, id, failure(error).into()));
            }
        }
        Step::Ack(tag, awaited) => session
            .settle(Tags::One(tag), Verdict::Ack, awaited)
            .map_err(failure)?,
        Step::Answer(awaited) => session.answer_in_turn(awaited),
    }
    Ok(())
}
