//! Finds the message that a verdict is about, wherever it is by now, and carries the verdict out.

use postern_protocol::{DeduplicationKey, MessageId};

use super::messages::Messages;
use crate::rules::context::Context;
use crate::{Fate, RowSummary, Seq, Settlement, Verdict};

pub fn summary_among(stored: &[RowSummary], seq: Seq) -> Option<RowSummary> {
    let index = stored.binary_search_by_key(&seq, |summary| summary.seq);
    index.ok().map(|index| stored[index])
}

pub fn settle(
    messages: &mut Messages,
    settlement: Settlement,
    stored: &[RowSummary],
    cx: &mut Context,
) -> Fate {
    let Settlement { seq, verdict, .. } = settlement;
    if let Some(held) = messages.in_flight.remove(seq, settlement.delivered_by) {
        cx.consumers.free_slot(held.holder);
        return messages.judge(held.summary, verdict, cx);
    }
    if settlement.delivered_by.is_some() {
        return Fate::Requeued;
    }
    if verdict == Verdict::Ack
        && let Some(hidden) = messages.invisible.get(seq)
    {
        forget_requeue(hidden.id, hidden.summary.failures, cx);
    }
    let invisible = messages.invisible.remove(seq);
    let summary = invisible.or_else(|| {
        let row = summary_among(stored, seq);
        match verdict {
            Verdict::Ack | Verdict::Discard => messages.ready.remove(seq, row, cx.batch),
            _ => messages.ready.withdraw(seq, row),
        }
    });
    summary.map_or(Fate::Removed, |found| messages.judge(found, verdict, cx))
}

/// For an ack. A move or a redrive resets the count, so this failure's key may be there from an earlier round,
/// and the requeue that follows the ack would then store nothing.
pub fn forget_requeue(id: MessageId, failures: u32, cx: &mut Context) {
    if cx.setup.expects_consumers || cx.keys.may_have_requeue_keys(cx.now) {
        let key = DeduplicationKey::of_requeue(id, failures);
        cx.keys.end_window(key.digest, cx.batch);
    }
}
