//! Says where the ready messages, or those in flight, are, so that someone else can read their rows.

use std::ops::Range;
use std::time::Duration;

use postern_protocol::Timestamp;

use super::level::PriorityLevel;
use super::messages::Messages;
use crate::{Levels, RowSummary, Seq, StuckKey, Survey, SurveyRequest, priority_of};

/// A key counts as stuck once a consumer has held its message for this long.
const STUCK_AFTER: Duration = Duration::from_secs(5);

pub fn survey(messages: &Messages, request: &SurveyRequest) -> Survey {
    let levels = || messages.ready.priorities();
    let spans = levels().flat_map(|level| spans_in(level, messages, request));
    Survey {
        spans: spans.filter(|span| !span.is_empty()).collect(),
        ends: levels().map(|level| level.backlog.end()).collect(),
        ready: messages.ready.tally().messages,
        last_appended_at: Timestamp::default(),
        levels: Levels::default(),
    }
}

fn spans_in(level: &PriorityLevel, all: &Messages, request: &SurveyRequest) -> Vec<Range<Seq>> {
    let wanted = wanted_part(level, request).unwrap_or_default();
    let one = |seq| seq..seq + 1;
    let mut spans = Vec::new();
    if request.in_flight {
        let held = all.in_flight.within(wanted.clone());
        let invisible = all.invisible.within(wanted).take(request.count);
        let both = held.take(request.count).chain(invisible);
        spans.extend(both.map(|summary| one(summary.seq)));
    } else if level.lines.is_some() {
        let held = all
            .in_flight
            .within(wanted.clone())
            .chain(all.invisible.within(wanted.clone()));
        let mut held = Vec::from_iter(held.map(|summary| summary.seq));
        held.sort_unstable();
        let start = wanted.start.max(level.first_ready()).min(wanted.end);
        spans.extend(between(
            held.into_iter().filter(|seq| *seq >= start),
            start..wanted.end,
        ));
    } else {
        let returned = level.returned.seqs(wanted.clone());
        spans.extend(returned.take(request.count).map(one));
        let rest = wanted.start.max(level.backlog.start()).min(wanted.end)..wanted.end;
        spans.extend(between(level.backlog.withdrawn(rest.clone()), rest));
    }
    spans.sort_by_key(|span| span.start);
    spans
}

fn wanted_part(level: &PriorityLevel, request: &SurveyRequest) -> Option<Range<Seq>> {
    let priority = priority_of(level.next_seq);
    let start = match request.after {
        Some(after) if priority_of(after) < priority => return None,
        Some(after) if priority_of(after) == priority => after + 1,
        _ => level.seqs().start,
    };
    let end = match &request.ends {
        Some(ends) => *ends.iter().find(|end| priority_of(**end) == priority)?,
        None => level.backlog.end(),
    };
    (start < end).then_some(start..end)
}

/// What is left of `range` without `gaps`, which are in order and within it.
fn between(gaps: impl Iterator<Item = Seq>, range: Range<Seq>) -> impl Iterator<Item = Range<Seq>> {
    let mut start = range.start;
    gaps.chain([range.end])
        .map(move |gap| std::mem::replace(&mut start, gap + 1)..gap)
}

pub fn stuck_keys(messages: &Messages, now: Timestamp) -> Vec<StuckKey> {
    let Some(lines) = messages.ready.lines() else {
        return Vec::new();
    };
    let stuck = |summary: &RowSummary, is_held: bool| {
        let key = summary.order.key?;
        let delivered_at = lines.last_delivered_at(key).filter(|_| is_held);
        let is_overdue = delivered_at.is_some_and(|time| now.since(time) >= STUCK_AFTER);
        (summary.failures > 0 || is_overdue).then_some(StuckKey {
            key,
            seq: summary.seq,
            failures: summary.failures,
            delivered_at,
            retry_at: Some(summary.order.retry_at).filter(|time| *time > now),
        })
    };
    let held = messages
        .in_flight
        .within(0..Seq::MAX)
        .chain(messages.invisible.within(0..Seq::MAX));
    let offered = messages
        .ready
        .priorities()
        .flat_map(|level| level.returned.all());
    let waiting = lines
        .backing_off()
        .chain(offered)
        .filter_map(|summary| stuck(summary, false));
    let mut all = Vec::from_iter(
        held.filter_map(|summary| stuck(summary, true))
            .chain(waiting),
    );
    all.sort_unstable_by_key(|each| each.seq);
    all
}
