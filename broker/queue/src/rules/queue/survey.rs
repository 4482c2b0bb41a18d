//! Says where the ready messages, or those in flight, are, so that someone else can read their rows.

use std::ops::Range;

use postern_protocol::Timestamp;

use super::level::PriorityLevel;
use super::messages::Messages;
use crate::{Levels, Seq, Survey, SurveyRequest, priority_of};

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
    } else {
        let returned = level.returned.seqs(wanted.clone());
        spans.extend(returned.take(request.count).map(one));
        let mut start = wanted.start.max(level.backlog.start()).min(wanted.end);
        let gaps = level.backlog.withdrawn(start..wanted.end);
        for gap in gaps.chain([wanted.end]) {
            spans.push(start..gap);
            start = gap + 1;
        }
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
