//! A purge removes the ready and the delayed messages, over as many reads and commits as that takes.

use std::ops::Range;

use super::messages::Messages;
use crate::rules::context::Context;
use crate::{RowSummary, Seq};

#[derive(Default)]
pub struct Purge {
    pub removed: u64,
}

impl Purge {
    /// Removes the ready messages that are known. `None` if some are left.
    pub fn remove_known(&mut self, messages: &mut Messages, cx: &mut Context) -> Option<()> {
        while let Some(level) = messages.ready.top() {
            let summary = match level.returned.first().map(|summary| summary.seq) {
                _ if !cx.may_remove_more() => return None,
                Some(seq) => messages.ready.take(seq, None, cx.batch.version())?,
                None => messages.ready.pop_head()?.summary(),
            };
            self.count(1, cx);
            messages.delete(&summary, cx);
        }
        Some(())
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
            if messages.remove_ready(*summary, cx).is_some() {
                self.count(1, cx);
                messages.delete(summary, cx);
            }
        }
        messages.ready.pass(range, last);
    }

    pub fn count(&mut self, messages: u64, cx: &mut Context) {
        self.removed += messages;
        cx.batch.totals.purged += messages;
    }
}
