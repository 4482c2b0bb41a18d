//! Where in one of the database's indexes by time the rules must look next, and when.

use postern_protocol::Timestamp;

use crate::TimeKey;

pub fn has_expired(expires_at: Option<Timestamp>, now: Timestamp) -> bool {
    expires_at.is_some_and(|time| time <= now)
}

pub struct Schedule {
    /// Nothing is due before this, other than what a scan is fetching.
    next: Option<TimeKey>,
    pub paused_until: Timestamp,
}

impl Schedule {
    pub fn new(has_unknown_messages: bool) -> Self {
        Self {
            next: has_unknown_messages.then(TimeKey::default),
            paused_until: Timestamp::default(),
        }
    }

    pub fn look_from(&mut self, key: TimeKey) {
        self.next = Some(self.next.map_or(key, |next| next.min(key)));
    }

    pub fn next_scan(&self) -> Option<Timestamp> {
        self.next.map(|(time, _)| time.max(self.paused_until))
    }

    /// Where a scan that is due should start.
    pub fn begin_scan(&mut self, now: Timestamp) -> Option<TimeKey> {
        let is_due = self.next_scan()? <= now;
        self.next.take_if(|_| is_due)
    }
}
