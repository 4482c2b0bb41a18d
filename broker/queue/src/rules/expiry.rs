//! Messages expire wherever they stand. The database's index finds them; memory holds only where to look next.

use std::time::Duration;

use postern_protocol::Timestamp;
use postern_protocol::death::Reason;

use super::Rules;
use crate::RowSummary;

/// Lets a stream of expiries share their reads.
const SCAN_PAUSE: Duration = Duration::from_millis(10);

pub(super) fn has_expired(expires_at: Option<Timestamp>, now: Timestamp) -> bool {
    expires_at.is_some_and(|time| time <= now)
}

impl Rules {
    /// For each message that becomes ready.
    pub(super) fn note_expiry(&mut self, summary: &RowSummary) {
        if let Some(time) = summary.expires_at {
            self.expiry.look_from((time, summary.seq));
        }
    }

    /// A fresh message gets one chance at a consumer, so that a time to live of zero means "now or never".
    pub(super) fn expire_head(&mut self) {
        while let Some(lane) = self.lanes.top()
            && let fresh_seq = lane.fresh_seq
            && lane
                .peek()
                .is_some_and(|row| row.seq < fresh_seq && has_expired(row.expires_at, self.now))
            && let Some(row) = self.pop_head()
        {
            self.expel(row.summary(), Reason::Expired);
        }
    }

    /// `summaries` are in the order of their expiry, and only the last can be later than `scanned_at`.
    pub(super) fn expire_scanned(&mut self, summaries: &[RowSummary], scanned_at: Timestamp) {
        let is_due = |summary: &&RowSummary| has_expired(summary.expires_at, scanned_at);
        // One in flight is left alone, and is looked at if it comes back.
        for stored in summaries.iter().filter(is_due) {
            if !self.may_remove_more() {
                return self.note_expiry(stored);
            }
            if let Some(summary) = self.take_out_of_turn(stored.seq, Some(*stored)) {
                self.expel(summary, Reason::Expired);
            }
        }
        match summaries.last() {
            Some(last) if is_due(&last) => self.note_expiry(&RowSummary {
                seq: last.seq + 1,
                ..*last
            }),
            last => {
                last.into_iter()
                    .for_each(|summary| self.note_expiry(summary));
                self.expiry.paused_until = self.now.plus(SCAN_PAUSE);
            }
        }
    }
}
