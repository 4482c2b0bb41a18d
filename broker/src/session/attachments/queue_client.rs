//! A session's side of one queue. It numbers its calls and keeps them until they are answered, so that it can send
//! them again under a new attachment when one is lost.

use std::collections::VecDeque;
use std::time::Duration;

use postern_catalog::Id;
use postern_memory::release_if_idle;
use postern_queue::{
    Answer, Arrival, AttachmentId, CallId, CallerId, Operation, Parting, REPEAT_WINDOW, Settlement,
    weight,
};
use tokio::time::Instant;

use super::standing::Standing;
use crate::engine::{Listing, OwnerHandle};

const MAX_CALL_BYTES: usize = 1 << 20;
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_millis(200);

/// A request's place in the order of its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// An operation that is kept until it is answered.
pub struct Call {
    pub operation: Operation,
    /// One for each item of the operation; `None` where no client waits.
    pub requests: Vec<Option<RequestId>>,
    pub bytes: usize,
    number: u64,
    made_at: Instant,
    /// If so, nothing more is added to it.
    was_sent: bool,
}

impl Call {
    /// Flags what a queue may have taken before without knowing it now.
    fn flag_second_copies(&mut self) {
        let Operation::Publish { arrivals, .. } = &mut self.operation else {
            return;
        };
        let is_old = self.made_at.elapsed() > REPEAT_WINDOW;
        if !(is_old || self.was_sent) {
            return;
        }
        for arrival in arrivals {
            // The row that held the body may be gone.
            arrival.is_body_stored = false;
            let message = &mut arrival.message;
            // A broadcast makes no commit.
            if (self.was_sent || arrival.handoff.is_some())
                && (is_old || message.handling().is_broadcast)
            {
                *message = message.as_second_copy();
            }
        }
    }
}

enum State {
    Unattached,
    Pausing(Instant),
    Attaching(OwnerHandle),
    Attached(OwnerHandle),
}

pub struct QueueClient {
    pub caller: CallerId,
    state: State,
    /// Of the owner that was last tried.
    epoch: Id,
    pause: Duration,
    calls: VecDeque<Call>,
    /// How many of the calls have gone to the present owner.
    sent: usize,
    last_number: u64,
    /// The last call whose answer the queue keeps, until it is told that this has heard it.
    heard: Option<u64>,
    pub standing: Standing,
    /// From its first consumer or holding on, a new owner waits for it.
    pub listing: Option<Listing>,
}

impl QueueClient {
    pub fn new(caller: CallerId) -> Self {
        Self {
            caller,
            state: State::Unattached,
            epoch: Id::default(),
            pause: FIRST_RETRY_PAUSE,
            calls: VecDeque::new(),
            sent: 0,
            last_number: 0,
            heard: None,
            standing: Standing::default(),
            listing: None,
        }
    }

    pub fn owner(&self) -> Option<&OwnerHandle> {
        match &self.state {
            State::Attaching(owner) | State::Attached(owner) => Some(owner),
            State::Unattached | State::Pausing(_) => None,
        }
    }

    pub fn is_known_as(&self, id: AttachmentId) -> bool {
        self.owner().is_some_and(|owner| owner.attachment() == id)
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether a new owner would have to be told anything.
    pub fn is_in_use(&self) -> bool {
        self.has_calls() || !self.standing.is_empty()
    }

    pub fn wants_owner(&self) -> bool {
        match self.state {
            State::Unattached => true,
            State::Pausing(until) => until <= Instant::now(),
            State::Attaching(_) | State::Attached(_) => false,
        }
    }

    pub fn call(&mut self, mut operation: Operation, request: Option<RequestId>, bytes: usize) {
        self.last_number += 1;
        operation.number(self.call_id(self.last_number));
        self.calls.push_back(Call {
            operation,
            requests: vec![request],
            bytes,
            number: self.last_number,
            made_at: Instant::now(),
            was_sent: false,
        });
    }

    fn call_id(&self, number: u64) -> CallId {
        CallId {
            caller: self.caller,
            number,
        }
    }

    pub fn publish(&mut self, request: RequestId, arrival: Arrival) {
        let added = weight(&arrival.message);
        if let Some(call) = self.open_call()
            && let Operation::Publish {
                arrivals,
                shared_with: None,
                ..
            } = &mut call.operation
        {
            arrivals.push(arrival);
            call.requests.push(Some(request));
            call.bytes += added;
        } else {
            self.call(Operation::publish(vec![arrival]), Some(request), added);
        }
    }

    /// One call, with a request for each of its items.
    pub fn call_for_all(&mut self, operation: Operation, requests: &[RequestId], bytes: usize) {
        self.call(operation, None, bytes);
        if let Some(call) = self.calls.back_mut() {
            call.requests = requests.iter().copied().map(Some).collect();
        }
    }

    pub fn settle(&mut self, request: Option<RequestId>, settlement: Settlement) {
        if let Some(call) = self.open_call()
            && let Operation::Settle {
                settlements,
                handoff: None,
                ..
            } = &mut call.operation
        {
            settlements.push(settlement);
            call.requests.push(request);
            call.bytes += size_of::<Settlement>();
        } else {
            self.call(Operation::settle(vec![settlement], None), request, 0);
        }
    }

    /// The last call, if more may still be added to it.
    fn open_call(&mut self) -> Option<&mut Call> {
        let last = self.calls.back_mut();
        last.filter(|call| !call.was_sent && call.bytes < MAX_CALL_BYTES)
    }

    pub fn begin_attaching(&mut self, owner: OwnerHandle, epoch: Id) {
        self.state = State::Attaching(owner);
        self.epoch = epoch;
    }

    /// Ends a pause, and returns true, if the queue has another owner now.
    pub fn follow(&mut self, epoch: Option<Id>) -> bool {
        let has_moved = matches!(self.state, State::Pausing(_)) && epoch != Some(self.epoch);
        if has_moved {
            self.state = State::Unattached;
            self.pause = FIRST_RETRY_PAUSE;
        }
        has_moved
    }

    pub fn attached(&mut self) {
        if let State::Attaching(owner) = std::mem::replace(&mut self.state, State::Unattached) {
            self.state = State::Attached(owner);
            let unanswered = std::mem::take(&mut self.calls);
            for operation in self.standing.resumption(self.caller) {
                self.call(operation, None, 0);
            }
            self.calls.extend(unanswered);
        }
    }

    pub fn send_calls(&mut self) {
        let State::Attached(owner) = &self.state else {
            return;
        };
        for call in self.calls.range_mut(self.sent..) {
            call.flag_second_copies();
            call.was_sent = true;
            owner.perform(call.operation.clone());
        }
        self.sent = self.calls.len();
        if let Some(number) = self.heard.take() {
            owner.perform(Operation::Heard(self.call_id(number)));
        }
    }

    pub fn answered(&mut self, answer: &Answer) -> Option<Call> {
        self.sent = self.sent.checked_sub(1)?;
        self.pause = FIRST_RETRY_PAUSE;
        let call = self.calls.pop_front()?;
        release_if_idle(&mut self.calls);
        if answer.is_recorded() {
            self.heard = Some(call.number);
        }
        match (&call.operation, answer) {
            (Operation::Settle { settlements, .. }, _) => self.standing.release(settlements),
            (Operation::Resume(_), _) => self.standing.note_resumed(),
            (Operation::Subscribe(_), Answer::Objection(_)) => {}
            (Operation::Subscribe(asked), _) => self.standing.accept(asked.consumer),
            _ => {}
        }
        Some(call)
    }

    /// Prepares to tell the next owner everything again, and returns when to try.
    pub fn lost(&mut self) -> Instant {
        let retry_at = Instant::now() + self.pause;
        if let State::Attached(owner) = std::mem::replace(&mut self.state, State::Pausing(retry_at))
        {
            self.standing.note_lost(owner.attachment());
        }
        self.sent = 0;
        self.pause = LONGEST_RETRY_PAUSE.min(2 * self.pause);
        self.calls.retain(|call| !call.operation.is_resuming());
        retry_at
    }

    pub fn detach(&self, parting: Parting) {
        let Some(owner) = self.owner() else {
            return;
        };
        // Without a resumption before it, a repeat from an earlier attachment could still follow.
        if matches!(self.state, State::Attached(_))
            && (self.sent > 0 || (self.heard.is_some() && !self.has_calls()))
        {
            owner.perform(Operation::Heard(self.call_id(self.last_number)));
        }
        owner.perform(Operation::Detach(parting));
    }

    pub fn into_calls(self) -> VecDeque<Call> {
        self.calls
    }
}
