//! Messages expire wherever they stand. The database's index finds them; memory holds only where to look next.

use std::time::Duration;

use postern_protocol::Timestamp;

use crate::RowSummary;
use crate::rules::reads::Read;
use crate::rules::schedule::{Schedule, has_expired};

/// Lets expiries that follow each other closely share their reads.
const SCAN_PAUSE: Duration = Duration::from_millis(10);

pub struct Expiry(pub Schedule);

impl Expiry {
    /// For each message that becomes ready.
    pub fn note(&mut self, summary: &RowSummary) {
        if let Some(time) = summary.expires_at {
            self.0.look_from((time, summary.seq));
        }
    }

    pub fn begin_scan(&mut self, now: Timestamp) -> Option<Read> {
        Some(Read::Expiring(self.0.begin_scan(now)?, now))
    }

    /// For a scan whose expired messages have all been removed. `last` is the last that it found.
    pub fn finish_scan(&mut self, last: Option<&RowSummary>, began: Timestamp, now: Timestamp) {
        let is_due = last.is_some_and(|last| has_expired(last.expires_at, began));
        if let Some(last) = last
            && let Some(time) = last.expires_at
        {
            self.0.look_from((time, last.seq + u64::from(is_due)));
        }
        if !is_due {
            self.0.paused_until = now.plus(SCAN_PAUSE);
        }
    }
}
