//! A session's side of one queue. It keeps the unanswered calls and the subscriptions, so that it can send them
//! again under a new attachment when one is lost.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use postern_queue::{
    Arrival, AttachmentId, ConsumerNumber, Operation, Settlement, Subscription, weight,
};
use tokio::time::Instant;

use crate::engine::OwnerHandle;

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
}

enum State {
    Unattached,
    Pausing(Instant),
    Attaching(OwnerHandle),
    Attached(OwnerHandle),
}

pub struct QueueClient {
    state: State,
    pause: Duration,
    calls: VecDeque<Call>,
    /// How many of the calls have gone to the present owner.
    sent: usize,
    pub subscriptions: BTreeMap<ConsumerNumber, Subscription>,
}

impl QueueClient {
    pub fn new() -> Self {
        Self {
            state: State::Unattached,
            pause: FIRST_RETRY_PAUSE,
            calls: VecDeque::new(),
            sent: 0,
            subscriptions: BTreeMap::new(),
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

    pub fn wants_owner(&self) -> bool {
        match self.state {
            State::Unattached => true,
            State::Pausing(until) => until <= Instant::now(),
            State::Attaching(_) | State::Attached(_) => false,
        }
    }

    pub fn call(&mut self, operation: Operation, request: Option<RequestId>, bytes: usize) {
        self.calls.push_back(Call {
            operation,
            requests: vec![request],
            bytes,
        });
    }

    pub fn publish(&mut self, request: RequestId, arrival: Arrival) {
        let added = weight(&arrival.message);
        if let Some(call) = self.open_call()
            && let Operation::Publish(arrivals) = &mut call.operation
        {
            arrivals.push(arrival);
            call.requests.push(Some(request));
            call.bytes += added;
        } else {
            self.call(Operation::Publish(vec![arrival]), Some(request), added);
        }
    }

    pub fn settle(&mut self, request: Option<RequestId>, settlement: Settlement) {
        if let Some(call) = self.open_call()
            && let Operation::Settle {
                settlements,
                handoff: None,
            } = &mut call.operation
        {
            settlements.push(settlement);
            call.requests.push(request);
            call.bytes += size_of::<Settlement>();
        } else {
            let operation = Operation::Settle {
                settlements: vec![settlement],
                handoff: None,
            };
            self.call(operation, request, 0);
        }
    }

    /// The last call, if more may still be added to it.
    fn open_call(&mut self) -> Option<&mut Call> {
        let is_unsent = self.calls.len() > self.sent;
        self.calls
            .back_mut()
            .filter(|call| is_unsent && call.bytes < MAX_CALL_BYTES)
    }

    pub fn begin_attaching(&mut self, owner: OwnerHandle) {
        self.state = State::Attaching(owner);
    }

    pub fn attached(&mut self) {
        if let State::Attaching(owner) = std::mem::replace(&mut self.state, State::Unattached) {
            self.state = State::Attached(owner);
        }
    }

    pub fn send_calls(&mut self) {
        if let State::Attached(owner) = &self.state {
            self.calls
                .range(self.sent..)
                .for_each(|call| owner.perform(call.operation.clone()));
            self.sent = self.calls.len();
        }
    }

    pub fn answered(&mut self) -> Option<Call> {
        self.sent = self.sent.checked_sub(1)?;
        self.pause = FIRST_RETRY_PAUSE;
        self.calls.pop_front()
    }

    /// Prepares to tell the next owner everything again, and returns when to try.
    pub fn lost(&mut self) -> Instant {
        for (index, call) in self.calls.iter_mut().enumerate() {
            let Operation::Publish(arrivals) = &mut call.operation else {
                continue;
            };
            // The last owner may have stored what it was sent, or fetched the handoff row of what it was not.
            for arrival in arrivals
                .iter_mut()
                .filter(|arrival| index < self.sent || arrival.handoff.is_some())
            {
                arrival.message = arrival.message.as_second_copy();
            }
        }
        let retry_at = Instant::now() + self.pause;
        self.state = State::Pausing(retry_at);
        self.sent = 0;
        self.pause = LONGEST_RETRY_PAUSE.min(2 * self.pause);
        // Subscriptions go last, so that nothing is delivered whose ack is among the calls.
        self.calls.retain(|call| {
            !matches!(call.operation, Operation::Subscribe(_)) || call.requests != [None]
        });
        for mut subscription in self.subscriptions.clone().into_values() {
            subscription.is_resumed = true;
            self.call(Operation::Subscribe(subscription), None, 0);
        }
        retry_at
    }

    pub fn into_calls(self) -> VecDeque<Call> {
        self.calls
    }
}
