//! Counts what a run has sent and what has arrived, by a stamp at the start of each body.

use std::time::Duration;

use bytes::{Buf, BufMut};
use hdrhistogram::Histogram;
use tokio::time::Instant;

use crate::cli::CliError;

pub const STAMP_BYTES: usize = 24;

pub struct Tally {
    /// Tells this run's messages from any others in the queue. A drain learns it from the first.
    run: Option<u32>,
    copies: u32,
    pub started: Instant,
    pub last_progress: Instant,
    pub active_publishers: u32,
    /// For each publisher, a bit for each copy of each message that it has sent, set once that has arrived.
    arrived: Vec<Vec<u64>>,
    pub sent: u64,
    pub confirmed: u64,
    pub received: u64,
    pub duplicates: u64,
    pub unanswered_acks: u64,
    /// In microseconds.
    pub confirm_latency: Histogram<u64>,
    pub delivery_latency: Histogram<u64>,
}

impl Tally {
    pub fn new(publishers: u32, copies: u32) -> Result<Self, CliError> {
        let histogram = || {
            Histogram::new_with_max(3_600_000_000, 3)
                .map_err(|error| CliError::Check(error.to_string()))
        };
        Ok(Self {
            run: Some(rand::random()),
            copies,
            started: Instant::now(),
            last_progress: Instant::now(),
            active_publishers: publishers,
            arrived: vec![Vec::new(); publishers as usize],
            confirm_latency: histogram()?,
            delivery_latency: histogram()?,
            sent: 0,
            confirmed: 0,
            received: 0,
            duplicates: 0,
            unanswered_acks: 0,
        })
    }

    pub fn expect_from_another_run(&mut self, messages: u64) {
        let each = messages.div_ceil(self.arrived.len() as u64);
        self.arrived.fill(vec![0; each.div_ceil(64) as usize]);
        self.run = None;
        self.active_publishers = 0;
        self.sent = messages;
        self.confirmed = messages;
    }

    /// Writes who sends this, and when, over the start of `body`.
    pub fn stamp(&mut self, mut body: &mut [u8], publisher: u32, number: u64, sent: Duration) {
        body.put_u32(self.run.unwrap_or_default());
        body.put_u32(publisher);
        body.put_u64(number);
        body.put_u64(sent.as_micros() as u64);
        let bits = (number + 1) * u64::from(self.copies);
        self.arrived[publisher as usize].resize(bits.div_ceil(64) as usize, 0);
        self.sent += 1;
    }

    /// `None` if this run did not send the body.
    pub fn arrive(&mut self, copy: u32, mut body: &[u8], elapsed: Duration) -> Option<()> {
        let run = body.try_get_u32().ok()?;
        if run != *self.run.get_or_insert(run) {
            return None;
        }
        let publisher = body.try_get_u32().ok()?;
        let number = body.try_get_u64().ok()?;
        let sent = body.try_get_u64().ok()?;
        let first_copy = number.checked_mul(self.copies.into())?;
        let index = first_copy.checked_add(copy.into())?;
        let words = self.arrived.get_mut(publisher as usize)?;
        let word = words.get_mut(index as usize / 64)?;
        let bit = 1 << (index % 64);
        if *word & bit == 0 {
            self.received += 1;
            self.delivery_latency
                .saturating_record((elapsed.as_micros() as u64).saturating_sub(sent));
        } else {
            self.duplicates += 1;
        }
        *word |= bit;
        Some(())
    }

    pub fn missing(&self) -> u64 {
        (self.sent * u64::from(self.copies)).saturating_sub(self.received)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duplicate_does_not_hide_a_loss_and_an_unknown_message_is_noticed() {
        let mut tally = Tally::new(2, 2).unwrap();
        let mut bodies = [[0; STAMP_BYTES]; 2];
        for (publisher, body) in (0..).zip(&mut bodies) {
            tally.stamp(body, publisher, 0, Duration::ZERO);
        }
        for copy in [0, 0, 1] {
            tally.arrive(copy, &bodies[0], Duration::ZERO).unwrap();
        }
        assert_eq!((tally.missing(), tally.duplicates), (2, 1));
        let unknown = b"somebody's own message, not a stamp";
        assert_eq!(tally.arrive(0, unknown, Duration::ZERO), None);
    }
}
