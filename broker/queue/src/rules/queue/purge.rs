//! A purge removes the ready and the delayed messages, over as many reads and commits as that takes.

use std::collections::BTreeSet;
use std::ops::Range;

use super::messages::Messages;
use crate::rules::context::Context;
use crate::{RowSummary, Seq};

pub struct Purge {
    pub removed: u64,
    /// Those that had come back from consumers when it began. What comes back later stays.
    returned: Vec<Seq>,
    /// Where each priority ended when it began. What is published later stays.
    ends: Vec<Seq>,
    /// In place of those two, if the queue is ordered by key.
    walk: Option<Walk>,
}

/// An ordered queue's ready messages lie between those in flight, so all its rows are read.
struct Walk {
    rest: Range<Seq>,
    /// Those that consumers held when it began.
    spared: BTreeSet<Seq>,
}

impl Purge {
    pub fn begin(messages: &Messages, cx: &mut Context) -> Self {
        cx.delays.begin_purge();
        let levels = || messages.ready.priorities();
        if let Some(level) = levels().find(|level| level.lines.is_some()) {
            let held = messages
                .in_flight
                .within(level.seqs())
                .chain(messages.invisible.within(level.seqs()));
            let walk = Walk {
                rest: level.first_ready()..level.backlog.end(),
                spared: held.map(|summary| summary.seq).collect(),
            };
            return Self {
                removed: 0,
                returned: Vec::new(),
                ends: Vec::new(),
                walk: Some(walk),
            };
        }
        Self {
            walk: None,
            removed: 0,
            returned: levels()
                .flat_map(|level| level.returned.seqs(level.seqs()))
                .collect(),
            ends: levels().map(|level| level.backlog.end()).collect(),
        }
    }

    /// Removes the ready messages that are known. `None` if some are left.
    pub fn remove_known(&mut self, messages: &mut Messages, cx: &mut Context) -> Option<()> {
        while let Some(&end) = self.ends.first() {
            cx.may_remove_more().then_some(())?;
            let ready = &mut messages.ready;
            let summary = if let Some(seq) = self.returned.pop() {
                ready.take(seq, None, cx.batch.version())
            } else if let Some(seq) = ready.first_of_backlog(end) {
                Some(ready.take_row(seq)?.summary())
            } else {
                self.ends.remove(0);
                None
            };
            let Some(summary) = summary else { continue };
            self.count(1, cx);
            messages.delete(&summary, cx);
        }
        self.walk
            .as_ref()
            .is_none_or(|walk| walk.rest.is_empty())
            .then_some(())
    }

    /// What it must read next, unless it is done with the ready messages.
    pub fn unread(&self, messages: &mut Messages) -> Option<Range<Seq>> {
        if let Some(walk) = &self.walk {
            return Some(walk.rest.clone()).filter(|rest| !rest.is_empty());
        }
        let end = *self.ends.first()?;
        let gap = messages.ready.level_of(end).backlog.gap();
        Some(gap.start..gap.end.min(end).max(gap.start))
    }

    /// `found` are the first live messages in `range`.
    pub fn remove_found(
        &mut self,
        range: Range<Seq>,
        found: &[RowSummary],
        messages: &mut Messages,
        cx: &mut Context,
    ) {
        let mut last = None;
        for summary in found {
            if last.is_some() && !cx.may_remove_more() {
                break;
            }
            last = Some(summary.seq);
            let is_spared = match &self.walk {
                Some(walk) => walk.spared.contains(&summary.seq),
                None => messages
                    .ready
                    .level_of(summary.seq)
                    .returned
                    .get(summary.seq)
                    .is_some(),
            };
            if !is_spared && messages.remove_ready(*summary, cx).is_some() {
                self.count(1, cx);
                messages.delete(summary, cx);
            }
        }
        match &mut self.walk {
            Some(walk) => walk.rest.start = last.map_or(range.end, |last| last + 1),
            None => messages.ready.pass(range, last),
        }
    }

    pub fn count(&mut self, messages: u64, cx: &mut Context) {
        self.removed += messages;
        cx.batch.totals.purged += messages;
    }
}
