//! Delayed messages wait in a table of their own, and join the end of the queue when their time comes.

use postern_protocol::Timestamp;

use super::batch::Batch;
use super::reads::{Due, Found, Read};
use super::schedule::Schedule;
use crate::{Changes, QueueState, TimeKey};

/// Of messages that only the database knows.
enum Removal {
    Asked(Vec<TimeKey>),
    /// With how many were there.
    Done(u64),
}

pub struct Delays {
    schedule: Schedule,
    count: u64,
    next_number: u64,
    is_scanning: bool,
    /// The last commits that add a row, and that delete one.
    added_in: u64,
    woken_in: u64,
    /// During a purge: the first number that it spares, and the first key that it has passed over.
    spared: Option<(u64, Option<TimeKey>)>,
    removal: Option<Removal>,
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
            spared: None,
            removal: None,
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    pub fn next_scan(&self) -> Option<Timestamp> {
        self.schedule.next_scan()
    }

    pub fn begin_purge(&mut self) {
        self.spared = Some((self.next_number, None));
    }

    pub fn end_purge(&mut self) {
        if let Some((_, Some(first))) = self.spared.take() {
            self.schedule.look_from(first);
        }
    }

    pub fn is_miscounted(&self, batch: &Batch) -> bool {
        self.count > 0 && self.is_exhausted(batch) && self.spared.is_none()
    }

    /// Until the rows that were taken out are deleted, a read could bring them again.
    pub fn may_read(&self, batch: &Batch) -> bool {
        self.woken_in <= batch.last_committed()
    }

    /// Whether every delayed message has been taken out, and that is committed.
    pub fn is_exhausted(&self, batch: &Batch) -> bool {
        self.next_scan().is_none()
            && !self.is_scanning
            && self.added_in.max(self.woken_in) <= batch.last_committed()
    }

    /// Counts a row that `batch` is to add.
    pub fn take_key(&mut self, time: Timestamp, batch: &Batch) -> TimeKey {
        self.count += 1;
        self.added_in = batch.version();
        self.next_number += 1;
        (time, self.next_number - 1)
    }

    pub fn committed(&mut self, changes: &Changes) {
        for delayed in &changes.delayed {
            self.schedule.look_from(delayed.key);
        }
    }

    /// Returns how many were there, once that has been read.
    pub fn remove(&mut self, keys: &[TimeKey]) -> Option<u64> {
        match self.removal.take() {
            Some(Removal::Done(count)) => return Some(count),
            _ => self.removal = Some(Removal::Asked(keys.to_vec())),
        }
        None
    }

    pub fn read_for_removal(&self, batch: &Batch) -> Option<Read> {
        match &self.removal {
            Some(Removal::Asked(keys)) if self.may_read(batch) => Some(Read::Delayed(keys.clone())),
            _ => None,
        }
    }

    pub fn finish_removal(&mut self, found: Vec<TimeKey>, batch: &mut Batch) {
        self.removal = Some(Removal::Done(found.len() as u64));
        found.into_iter().for_each(|key| self.delete(key, batch));
    }

    pub fn scan(&mut self, until: Timestamp, max_bytes: usize, batch: &Batch) -> Option<Read> {
        if !self.may_read(batch) {
            return None;
        }
        let start = self.schedule.begin_scan(until)?;
        self.is_scanning = true;
        Some(Read::Due {
            start,
            until,
            max_bytes,
        })
    }

    /// Ends a scan, and deletes and returns what is due. That may be less than it found, if the purge that asked
    /// has ended or the clock has been set back.
    pub fn wake(&mut self, found: Found, until: Timestamp, batch: &mut Batch) -> Vec<Due> {
        let mut due = found.due;
        let count = due.iter().take_while(|each| each.key.0 <= until).count();
        let first_left = due.get(count).map(|each| each.key);
        let after_last = due.last().map(|last| (last.key.0, last.key.1 + 1));
        if let Some(next) = first_left.or(after_last).or(found.next_due) {
            self.schedule.look_from(next);
        }
        self.is_scanning = false;
        due.truncate(count);
        if let Some((first_number, first_key)) = &mut self.spared {
            let spared = due.extract_if(.., |each| each.key.1 >= *first_number);
            *first_key = spared.map(|each| each.key).chain(*first_key).min();
        }
        for delayed in &due {
            self.delete(delayed.key, batch);
            batch.weigh_deletion(delayed.contents.size());
        }
        let cancelled = due.extract_if(.., |each| found.unwanted.binary_search(&each.key).is_ok());
        batch.totals.discarded += cancelled.count() as u64;
        due
    }

    pub fn delete(&mut self, key: TimeKey, batch: &mut Batch) {
        batch.changes.woken.push(key);
        self.count = self.count.saturating_sub(1);
        self.woken_in = batch.version();
    }
}
