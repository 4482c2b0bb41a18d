//! Gives a new message to the rules, whether a session sent it or a sweep fetched it. They decide whether to take it.

use postern_memory::{Memory, is_large};
use postern_protocol::Message;
use postern_queue::Admission;
use postern_queue::rules::Rules;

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
