//! One publisher and one consumer.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Run;
use super::link::{Event, Link};
use crate::cli::CliError;

impl Run<'_> {
    pub(super) async fn publish(
        &self,
        publisher: u32,
        mut link: impl Link,
    ) -> Result<(), CliError> {
        // Random, so that PostgreSQL cannot compress it.
        let mut body: Vec<u8> = rand::random_iter().take(self.args.size as usize).collect();
        let started = self.tally.borrow().started;
        let (mut unconfirmed, mut number) = (BTreeMap::new(), 0);
        loop {
            let elapsed = started.elapsed();
            let next_due = loop {
                let due = self
                    .due(publisher, number, elapsed)
                    .filter(|_| unconfirmed.len() < usize::from(self.args.window));
                let Some(due) = due.filter(|due| *due <= elapsed) else {
                    break due;
                };
                self.tally
                    .borrow_mut()
                    .stamp(&mut body, publisher, number, due);
                link.publish(
                    &self.topology.exchange,
                    self.topology.routing_key(publisher, number),
                    number,
                    &body,
                );
                unconfirmed.insert(number, due);
                number += 1;
            };
            if unconfirmed.is_empty() && next_due.is_none() {
                self.tally.borrow_mut().active_publishers -= 1;
                return Ok(());
            }
            tokio::select! {
                biased;
                transferred = link.transfer() => transferred?,
                () = sleep_until(started + next_due.unwrap_or_default()), if next_due.is_some() => {}
            }
            let (now, mut tally) = (Instant::now(), self.tally.borrow_mut());
            link.take_events(|event| {
                let Event::Confirmed(numbers) = event else {
                    return Ok(());
                };
                for (_, due) in unconfirmed.extract_if(numbers, |_, _| true) {
                    tally
                        .confirm_latency
                        .saturating_record((now - (started + due)).as_micros() as u64);
                    (tally.confirmed, tally.last_progress) = (tally.confirmed + 1, now);
                }
                Ok(())
            })?;
        }
    }

    /// When a message is to be sent, if at all. Latency counts from here, so that a stall cannot hide.
    fn due(&self, publisher: u32, number: u64, elapsed: Duration) -> Option<Duration> {
        let overall = number * u64::from(self.args.publisher_count()) + u64::from(publisher);
        let due = self
            .args
            .rate
            .map_or(elapsed, |rate| Duration::from_secs(overall) / rate);
        let is_wanted = match self.args.messages {
            Some(messages) => overall < messages,
            None => due.max(elapsed) < self.args.duration,
        };
        is_wanted.then_some(due)
    }

    pub(super) async fn consume(&self, copy: u32, link: &mut impl Link) -> Result<(), CliError> {
        loop {
            self.take_deliveries(copy, link)?;
            link.transfer().await?;
        }
    }

    fn take_deliveries(&self, copy: u32, link: &mut impl Link) -> Result<(), CliError> {
        let (now, mut tally) = (Instant::now(), self.tally.borrow_mut());
        let elapsed = now - tally.started;
        link.take_events(|event| {
            tally.last_progress = now;
            match event {
                Event::Delivered(body) => {
                    let stranger =
                        || CliError::Check("a message arrived that this run did not send".into());
                    tally.arrive(copy, body, elapsed).ok_or_else(stranger)?;
                    tally.unanswered_acks += 1;
                }
                Event::Acknowledged(count) => {
                    tally.unanswered_acks = tally.unanswered_acks.saturating_sub(count)
                }
                Event::Confirmed(_) => {}
            }
            Ok(())
        })
    }
}
