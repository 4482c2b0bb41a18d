//! Where in one of the database's indexes by time the rules must look next, and when.

use postern_protocol::Timestamp;

use crate::TimeKey;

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
        self.next_scan()
            .filter(|time| *time <= now)
            .and_then(|_| self.next.take())
    }
}
