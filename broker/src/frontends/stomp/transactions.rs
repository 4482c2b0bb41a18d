//! A client's open transactions. It may have several, and send outside them, so they wait here and not in the session.

use std::collections::BTreeMap;

use postern_memory::Share;
use postern_protocol::stomp::Failure;
use postern_protocol::{Message, MessageLimits};
use postern_queue::Verdict;

use super::awaited::Awaited;
use super::deliveries::{Deliveries, DeliveryId};
use crate::session::{Session, SessionError};

const MAX_OPEN: usize = 1024;
/// For a step's place in its list, and its receipt.
const STEP_BYTES: usize = 384;

pub enum Step {
    Send(Message, Awaited),
    Settle(DeliveryId, Verdict),
}

impl Step {
    fn bytes(&self) -> usize {
        match self {
            Self::Send(message, _) => {
                STEP_BYTES + message.properties().len() + message.body().len()
            }
            Self::Settle(..) => STEP_BYTES,
        }
    }

    pub fn carry_out(
        self,
        session: &mut Session<Awaited>,
        deliveries: &mut Deliveries,
    ) -> Result<(), SessionError> {
        match self {
            Self::Send(message, awaited) => session.publish(awaited, message),
            Self::Settle(id, verdict) => deliveries.settle(id, verdict, session),
        }
    }
}

pub struct Transactions {
    open: BTreeMap<String, Vec<Step>>,
    memory: Share,
}

impl Transactions {
    pub fn new(memory: Share) -> Self {
        Self {
            open: BTreeMap::new(),
            memory,
        }
    }

    pub fn begin(&mut self, name: &str) -> Result<(), Failure> {
        if self.open.contains_key(name) {
            return Err(bad(format_args!("transaction {name:?} has begun already")));
        } else if self.open.len() == MAX_OPEN {
            return Err(bad(format_args!(
                "at most {MAX_OPEN} transactions may be open"
            )));
        }
        self.open.insert(name.to_owned(), Vec::new());
        Ok(())
    }

    pub fn add(&mut self, name: &str, step: Step, limits: MessageLimits) -> Result<(), Failure> {
        let steps = self.open.get_mut(name).ok_or_else(|| unknown(name))?;
        let (held, limit) = (
            self.memory.held() + step.bytes(),
            self.memory
                .limit()
                .max(limits.body_bytes + limits.header_bytes),
        );
        if held > limit {
            return Err(bad(format_args!(
                "open transactions may hold at most {limit} bytes"
            )));
        }
        self.memory.hold(held);
        steps.push(step);
        Ok(())
    }

    pub fn end(&mut self, name: &str) -> Result<Vec<Step>, Failure> {
        let steps = self.open.remove(name).ok_or_else(|| unknown(name))?;
        self.memory
            .hold(self.memory.held() - steps.iter().map(Step::bytes).sum::<usize>());
        Ok(steps)
    }
}

fn bad(cause: impl std::fmt::Display) -> Failure {
    Failure::new("Bad transaction", cause)
}

fn unknown(name: &str) -> Failure {
    bad(format_args!("no transaction {name:?} has begun"))
}
