//! Delayed messages wait in a table of their own, and join the end of the queue when their time comes.

use postern_protocol::death::Reason;
use postern_protocol::{Message, Timestamp};

use super::expiry::has_expired;
use super::schedule::Schedule;
use super::{Read, Rules};
use crate::{Contents, Delayed, QueueState, TimeKey};

const END_OF_TIME: Timestamp = Timestamp(i64::MAX as u64);

pub struct Delays {
    pub schedule: Schedule,
    pub count: u64,
    pub next_number: u64,
    is_scanning: bool,
    /// The last commits that add a row, and that delete one.
    added_in: u64,
    pub woken_in: u64,
}

impl Delays {
    pub fn new(state: &QueueState) -> Self {
        Self {
            schedule: Schedule::new(state.delayed > 0),
            count: state.delayed,
            next_number: state.positions.next_delay_number,
            is_scanning: false,
            added_in: 0,
            woken_in: 0,
        }
    }

    /// Whether every delayed message has been taken out, and that is committed.
    pub fn is_exhausted(&self, last_commit: u64) -> bool {
        self.schedule.next_scan().is_none()
            && !self.is_scanning
            && self.added_in.max(self.woken_in) <= last_commit
    }
}

impl Rules {
    pub(super) fn postpone(
        &mut self,
        contents: Contents,
        until: Timestamp,
        failures: u32,
        expires_at: Option<Timestamp>,
    ) {
        // Waking early lets it expire on time.
        let key = (
            expires_at.map_or(until, |expiry| expiry.min(until)),
            self.delays.next_number,
        );
        self.delays.next_number += 1;
        self.delays.count += 1;
        self.delays.added_in = self.version + 1;
        self.weigh_copy(&contents);
        self.pending.delayed.push(Delayed {
            key,
            failures,
            expires_at,
            contents,
        });
    }

    /// Until the last scan's rows are deleted, another could bring them again.
    pub(super) fn scan_delays(&mut self, max_bytes: usize) -> Option<Read> {
        if self.delays.woken_in > self.committed_version {
            return None;
        }
        let until = if self.purged.is_some() {
            END_OF_TIME
        } else {
            self.now
        };
        let start = self.delays.schedule.begin_scan(until)?;
        self.delays.is_scanning = true;
        Some(Read::Due {
            start,
            until,
            max_bytes,
        })
    }

    /// `next` is the first that is not due, and is looked up only if none is.
    pub(super) fn wake(&mut self, due: Vec<Delayed<Message>>, mut next: Option<TimeKey>) {
        for delayed in due {
            let (time, number) = delayed.key;
            // The purge that asked for these has ended, or the clock has been set back.
            if self.purged.is_none() && time > self.now {
                next = Some(delayed.key);
                break;
            }
            next = Some((time, number + 1));
            self.wake_one(delayed);
        }
        self.delays.is_scanning = false;
        next.into_iter()
            .for_each(|key| self.delays.schedule.look_from(key));
    }

    pub(super) fn delete_delayed(&mut self, key: TimeKey) {
        self.pending.woken.push(key);
        self.delays.count = self.delays.count.saturating_sub(1);
        self.delays.woken_in = self.version + 1;
    }

    fn wake_one(
        &mut self,
        Delayed {
            key,
            failures,
            expires_at,
            contents: message,
        }: Delayed<Message>,
    ) {
        self.delete_delayed(key);
        self.weigh_deletion(message.size());
        if self.purged.is_some() {
            self.count_purged();
        } else if failures == 0 && !has_expired(message.fixed_expiry(), self.now) {
            self.enqueue_new(message);
        } else if failures > 0 && !has_expired(expires_at, self.now) {
            self.enqueue(message, failures, expires_at);
        } else if !self.post_dead_letter(Contents::AtHand(message), Reason::Expired, failures) {
            self.pending_totals.expired += 1;
        }
    }
}
