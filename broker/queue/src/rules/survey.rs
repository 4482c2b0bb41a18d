//! Says where the ready messages, or those in flight, are, so that someone else can read their rows.

use std::ops::Range;

use super::Rules;
use super::lanes::Lane;
use crate::{Seq, priority_of};
use crate::{Survey, SurveyRequest};

impl Rules {
    pub fn survey(&self, request: &SurveyRequest) -> Survey {
        let mut spans: Vec<_> = self
            .stream
            .iter()
            .map(|stream| stream.offsets.clone())
            .collect();
        spans.retain(|_| !request.in_flight);
        spans
            .iter_mut()
            .for_each(|span| span.start = span.start.max(request.after.map_or(0, |seq| seq + 1)));
        for lane in self.lanes.iter() {
            if let Some(wanted) = wanted_part(lane, request) {
                spans.extend(self.spans_in(lane, wanted, request));
            }
        }
        spans.retain(|span| !span.is_empty());
        Survey {
            spans,
            ends: self
                .lanes
                .iter()
                .map(|lane| lane.backlog.end())
                .chain(self.stream.iter().map(|stream| stream.offsets.end))
                .collect(),
            ready: self.ready.messages,
            last_appended_at: self
                .stream
                .as_ref()
                .map(|stream| stream.committed_at)
                .unwrap_or_default(),
        }
    }

    fn spans_in(
        &self,
        lane: &Lane,
        wanted: Range<Seq>,
        request: &SurveyRequest,
    ) -> Vec<Range<Seq>> {
        let one = |seq| seq..seq + 1;
        let mut spans = Vec::new();
        if request.in_flight {
            spans.extend(
                self.in_flight
                    .range(wanted.clone())
                    .take(request.count)
                    .map(|(seq, _)| one(*seq)),
            );
            spans.extend(
                self.leases
                    .within(wanted)
                    .take(request.count)
                    .map(|summary| one(summary.seq)),
            );
        } else {
            spans.extend(
                lane.returned
                    .seqs(wanted.clone())
                    .take(request.count)
                    .map(one),
            );
            let mut start = wanted.start.max(lane.backlog.start()).min(wanted.end);
            for gap in lane
                .backlog
                .withdrawn(start..wanted.end)
                .chain([wanted.end])
            {
                spans.push(std::mem::replace(&mut start, gap + 1)..gap);
            }
        }
        spans.sort_by_key(|span| span.start);
        spans
    }
}

fn wanted_part(
    lane: &Lane,
    SurveyRequest { after, ends, .. }: &SurveyRequest,
) -> Option<Range<Seq>> {
    let priority = priority_of(lane.next_seq);
    let start = match *after {
        Some(after) if priority_of(after) < priority => return None,
        Some(after) if priority_of(after) == priority => after + 1,
        _ => lane.seqs().start,
    };
    let end = match ends {
        Some(ends) => *ends.iter().find(|end| priority_of(**end) == priority)?,
        None => lane.backlog.end(),
    };
    (start < end).then_some(start..end)
}
