//! Messages expire wherever they stand. The database's index finds them; memory holds only where to look next.

use std::time::Duration;

use postern_protocol::Timestamp;
use postern_protocol::death::Reason;

use super::Rules;
use crate::store::{ExpiryKey, Stub};

/// Lets a stream of expiries share their reads.
const SCAN_PAUSE: Duration = Duration::from_millis(10);

pub struct Expiry {
    /// No ready message expires before this, other than those that a scan is fetching.
    next: Option<ExpiryKey>,
    paused_until: Timestamp,
}

impl Expiry {
    pub fn new(has_unknown_messages: bool) -> Self {
        Self { next: has_unknown_messages.then(ExpiryKey::default), paused_until: Timestamp::default() }
    }

    /// For each message that becomes ready.
    pub fn note(&mut self, stub: &Stub) {
        if let Some(time) = stub.expires_at {
            self.look_from((time, stub.seq));
        }
    }

    fn look_from(&mut self, key: ExpiryKey) {
        self.next = Some(self.next.map_or(key, |next| next.min(key)));
    }

    pub fn next_scan(&self) -> Option<Timestamp> {
        self.next.map(|(time, _)| time.max(self.paused_until))
    }

    /// Where a scan that is due should start.
    pub fn begin_scan(&mut self, now: Timestamp) -> Option<ExpiryKey> {
        self.next_scan().filter(|time| *time <= now).and_then(|_| self.next.take())
    }
}

impl Rules {
    /// When the rules will want a read though nothing else happens.
    pub fn next_scan(&self) -> Option<Timestamp> {
        self.expiry.next_scan()
    }

    /// A fresh message gets one chance at a consumer, so that a time to live of zero means "now or never".
    pub(super) fn expire_head(&mut self) {
        while let Some(lane) = self.lanes.top()
            && let fresh_seq = lane.fresh_seq
            && lane
                .peek()
                .is_some_and(|row| row.seq < fresh_seq && row.expires_at.is_some_and(|time| time <= self.now))
            && let Some(row) = self.pop_head()
        {
            self.expel(row.stub(), Reason::Expired);
        }
    }

    /// `stubs` are in the order of their expiry, and only the last can be later than `scanned_at`.
    pub(super) fn expire_scanned(&mut self, stubs: &[Stub], scanned_at: Timestamp) {
        let is_due = |stub: &&Stub| stub.expires_at.is_some_and(|time| time <= scanned_at);
        // One in flight is left alone, and is looked at if it comes back.
        for stored in stubs.iter().filter(is_due) {
            if let Some(stub) = self.take_out_of_turn(stored.seq, Some(*stored)) {
                self.expel(stub, Reason::Expired);
            }
        }
        match stubs.last() {
            Some(last) if is_due(&last) => self.expiry.note(&Stub { seq: last.seq + 1, ..*last }),
            last => {
                last.into_iter().for_each(|stub| self.expiry.note(stub));
                self.expiry.paused_until = self.now.plus(SCAN_PAUSE);
            }
        }
    }
}
