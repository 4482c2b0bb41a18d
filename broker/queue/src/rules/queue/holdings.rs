//! Puts back in flight what consumers held under an attachment that they have lost.

use super::backlog::NO_COMMIT;
use super::in_flight::Held;
use super::messages::{Messages, summary_among};
use crate::rules::context::Context;
use crate::{AttachmentId, Holding, RowSummary};

/// Does nothing, and returns false, if the message has gone, or has failed or been given to another consumer since.
pub fn hold(
    messages: &mut Messages,
    attachment: AttachmentId,
    holding: Holding,
    stored: &[RowSummary],
    cx: &mut Context,
) -> bool {
    let Some(mut summary) = take(messages, holding, stored, cx) else {
        return false;
    };
    // A message is delivered again without waiting for the commit that counts its failure.
    if summary.failures < holding.failures {
        summary.failures = holding.failures;
        cx.batch.fail(&summary, None);
    }
    let holder = (attachment, holding.consumer);
    cx.consumers.use_slot(holder);
    messages.ready.mark_seen(holding.seq);
    messages.in_flight.insert(Held {
        holder,
        delivered_by: holding.delivered_by,
        number: 0,
        was_seen: true,
        summary,
    });
    true
}

fn take(
    messages: &mut Messages,
    holding: Holding,
    stored: &[RowSummary],
    cx: &mut Context,
) -> Option<RowSummary> {
    let Holding { seq, failures, .. } = holding;
    let gives_way = |held: &Held| {
        let is_same = held.delivered_by == holding.delivered_by;
        held.summary.failures < failures || (is_same && held.summary.failures == failures)
    };
    if let Some(held) = messages.in_flight.remove_if(seq, gives_way) {
        cx.consumers.free_slot(held.holder);
        return Some(held.summary);
    }
    let row = summary_among(stored, seq);
    let row = messages.ready.level_of(seq).known(seq, row).or(row);
    let row = row.filter(|row| row.failures <= failures)?;
    messages.ready.take(seq, Some(row), NO_COMMIT)
}
