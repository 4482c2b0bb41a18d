//! What a client without a connection does to a message that it names by its id: ack, nack, or hide it for longer.

use std::ops::Range;

use postern_protocol::{Message, Timestamp};

use super::backlog::NO_COMMIT;
use super::level::PriorityLevel;
use super::messages::{Messages, after_failure, forget_requeue, summary_among};
use crate::rules::context::Context;
use crate::rules::deduplication::key_of;
use crate::rules::schedule::has_expired;
use crate::{
    Answer, Contents, RowSummary, Seq, Settlement, Verdict, Visibility, VisibilityAction,
    VisibilityRequest,
};

/// A message that a client has only peeked at can be acked too, and a peek shows at most this many.
const PEEK_DEPTH: u64 = 1000;

pub fn act(
    messages: &mut Messages,
    request: VisibilityRequest,
    stored: &[RowSummary],
    cx: &mut Context,
) -> Answer {
    let VisibilityRequest { id, act, found } = request;
    let hidden = messages.invisible.find(id).map(|hidden| hidden.summary);
    // An invisible message's own count shows whether a nack is a repeat.
    if hidden.is_none() && act.key().is_some_and(|key| cx.keys.has_seen(key, cx.now)) {
        return Answer::Found(true);
    }
    let Some(summary) = hidden.or_else(|| summary_among(stored, found?)) else {
        return match found {
            Some(_) => Answer::Found(false),
            None => Answer::Search(search_spans(messages)),
        };
    };
    if let Some(key) = act.key() {
        cx.keys.remember_requeue(key, cx.now, cx.batch);
    }
    let level = messages.ready.level_of(summary.seq);
    // An ack that is sent twice must not remove the copy that a requeue has made in between.
    let is_later_copy = summary.failures > 0 && summary.seq >= level.unseen_seq;
    match act {
        VisibilityAction::Nack {
            delay, failures, ..
        } => {
            // The database may not have the latest failure yet.
            let known = level.known(summary.seq, Some(summary)).unwrap_or(summary);
            let is_hidden = messages.invisible.get(summary.seq).is_some();
            let counts = failures.map_or(is_hidden, |failures| known.failures <= failures);
            if counts && let Some(summary) = take(messages, summary) {
                messages.retry(summary, delay, cx);
            }
        }
        _ if is_later_copy && hidden.is_none() => return Answer::Found(false),
        VisibilityAction::Ack => {
            forget_requeue(id, summary.failures, cx);
            let ack = Settlement::wherever(summary.seq, Verdict::Ack);
            messages.settle(ack, stored, cx);
        }
        VisibilityAction::Extend(time) => {
            let until = cx.now.plus(time);
            return Answer::Found(hide(messages, Visibility { id, summary, until }));
        }
    }
    Answer::Found(true)
}

/// Returns false if the message is neither invisible nor ready.
pub fn hide(messages: &mut Messages, hidden: Visibility) -> bool {
    let Some(summary) = take(messages, hidden.summary) else {
        return false;
    };
    messages.invisible.insert(Visibility { summary, ..hidden });
    true
}

fn take(messages: &mut Messages, row: RowSummary) -> Option<RowSummary> {
    let invisible = messages.invisible.remove(row.seq);
    let summary = invisible.or_else(|| messages.ready.take(row.seq, Some(row), NO_COMMIT))?;
    messages.ready.forget_unseen(summary.seq);
    Some(summary)
}

/// The end of a visibility counts as a failure.
pub fn end_overdue(messages: &mut Messages, cx: &mut Context) {
    while !cx.is_batch_full()
        && let Some(summary) = messages.invisible.pop_overdue(cx.now)
    {
        messages.retry(summary, None, cx);
    }
}

/// Stores again a message that its worker has acked and then given back.
pub fn restore(
    messages: &mut Messages,
    message: Message,
    failures: u32,
    expires_at: Option<Timestamp>,
    cx: &mut Context,
) {
    match key_of(&message, cx.setup) {
        Some(key) if cx.keys.has_seen(key, cx.now) => return,
        Some(key) => cx.keys.remember_requeue(key, cx.now, cx.batch),
        None => {}
    }
    cx.batch.totals.published += 1;
    let failures = after_failure(failures);
    let delay = cx.setup.arguments.retry_delay(failures);
    if cx.setup.is_spent(failures) || (delay.is_zero() && !has_expired(expires_at, cx.now)) {
        messages.enqueue(message, failures, expires_at, cx);
    } else {
        let until = cx.now.plus(delay);
        cx.postpone(Contents::AtHand(message), until, failures, expires_at);
    }
}

/// Where a message can be that a client knows of, though it is not invisible.
fn search_spans(messages: &Messages) -> Vec<Range<Seq>> {
    let span = |level: &PriorityLevel| {
        let start = level.backlog.start();
        let end = level.unseen_seq.max(start) + PEEK_DEPTH;
        let held = messages.in_flight.within(level.seqs()).take(1);
        let delivered = held.chain(level.returned.first()).map(|each| each.seq);
        delivered.fold(level.first_ready(), Seq::min)..end.min(level.backlog.end())
    };
    let spans = messages.ready.priorities().map(span);
    spans.filter(|span| !span.is_empty()).collect()
}
