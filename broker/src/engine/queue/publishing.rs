//! Gives a new message to the rules, whether a session sent it or a sweep fetched it. They decide whether to take it.

use std::sync::Arc;

use postern_catalog::QueueId;
use postern_memory::{Memory, is_large};
use postern_protocol::Message;
use postern_queue::rules::Rules;
use postern_queue::{Admission, Answer, Arrival, CallId, CallerId, FanOut};

/// Stores nothing that the queue has taken before, from this call or in a sweep.
pub(super) fn publish_call(
    rules: &mut Rules,
    call: CallId,
    arrivals: Vec<Arrival>,
    shared_with: Option<Arc<[QueueId]>>,
    memory: &Memory,
) -> Answer {
    if let Some(first_answer) = rules.calls.published(call, arrivals.len()) {
        return first_answer;
    }
    let mut fan_out = shared_with.and_then(|queues| fan_out_of(call.caller, &arrivals, queues));
    let admit = |arrival: Arrival| {
        if let Some(earlier) = arrival.handoff.and_then(|id| rules.take_handoff(id)) {
            // It had a row, so every other queue has had one too.
            fan_out = None;
            return earlier;
        }
        let message = match arrival.handoff.filter(|_| arrival.is_body_stored) {
            Some(id) => arrival.message.with_stored_body(id.body_key()),
            None => arrival.message,
        };
        let admission = publish(rules, message, memory);
        if let Some(id) = arrival.handoff.filter(|_| arrival.may_row_return) {
            rules.remember_handoff(id, admission);
        }
        admission
    };
    let answer = Answer::Published(arrivals.into_iter().map(admit).collect());
    if let Some(fan_out) = fan_out {
        rules.join(fan_out);
    }
    rules.calls.record(call, &answer);
    answer
}

fn fan_out_of(caller: CallerId, arrivals: &[Arrival], queues: Arc<[QueueId]>) -> Option<FanOut> {
    Some(FanOut {
        caller,
        first: arrivals.first()?.handoff?,
        messages: arrivals.iter().map(|each| each.message.clone()).collect(),
        queues,
    })
}

/// A broadcast outlasts its publisher's hold on memory, on links or while it is kept for consumers who are expected.
pub(super) fn publish(rules: &mut Rules, message: Message, memory: &Memory) -> Admission {
    let may_linger = is_large(&message) || rules.setup.expects_consumers;
    if !(may_linger && message.handling().is_broadcast) {
        return rules.publish(message);
    }
    let Some(kept) = memory.unstored.keep(&message) else {
        rules.miss_broadcast();
        return Admission::Taken;
    };
    rules.publish(kept)
}
