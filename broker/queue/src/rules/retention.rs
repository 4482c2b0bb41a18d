//! What keeps a stream short: its oldest messages go by age and by size.

use std::ops::Range;
use std::time::Duration;

use postern_protocol::Timestamp;

use super::{Read, Rules};
use crate::{RowSummary, Seq};

const SUMMARIES_PER_READ: usize = 1024;
/// Lets the messages that age in a steady flow share their commits.
const SLACK: Duration = Duration::from_millis(100);

impl Rules {
    pub(super) fn apply_retention(&mut self) {
        while self.batch_has_room()
            && self.has_outlived_oldest()
            && let Some(stream) = &mut self.stream
            && let Some(summary) = stream.oldest.pop_front()
        {
            stream.offsets.start = summary.seq + 1;
            self.ready -= summary.size;
            self.pending_totals.outlived += 1;
            self.delete(summary.seq, summary.stored_bytes());
        }
    }

    /// The newest message is never too large to stay.
    fn has_outlived_oldest(&self) -> bool {
        self.oldest_ages_out_at()
            .is_some_and(|time| time <= self.now)
            || (self.exceeds_limit(self.ready) && self.ready.messages > 1)
    }

    fn oldest_ages_out_at(&self) -> Option<Timestamp> {
        Some(
            self.stream
                .as_ref()?
                .oldest
                .front()?
                .since?
                .plus(self.setup.arguments.max_age?),
        )
    }

    pub(super) fn next_retention(&self) -> Option<Timestamp> {
        self.oldest_ages_out_at().map(|time| time.plus(SLACK))
    }

    /// Without retention, the first alone is read, for its age.
    pub(super) fn read_oldest(&self) -> Option<Read> {
        let stream = self
            .stream
            .as_ref()
            .filter(|stream| stream.oldest.is_empty() && !stream.offsets.is_empty())?;
        let has_retention = self.setup.arguments.max_age.is_some()
            || self.setup.arguments.max_length_bytes.is_some();
        Some(Read::Oldest(
            stream.offsets.clone(),
            if has_retention { SUMMARIES_PER_READ } else { 1 },
        ))
    }

    pub(super) fn learn_oldest(&mut self, range: Range<Seq>, summaries: Vec<RowSummary>) {
        if let Some(stream) = &mut self.stream {
            stream.offsets.start = summaries.first().map_or(range.end, |first| first.seq);
            stream.oldest = summaries.into();
        }
    }
}
