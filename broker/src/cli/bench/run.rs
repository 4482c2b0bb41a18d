//! One run of the benchmark: its publishers, its consumers, and the watch that ends it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use indicatif::ProgressBar;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::connection::{Connection, Event};
use super::report::Report;
use super::tally::Tally;
use super::{BenchArgs, Topology};
use crate::cli::CliError;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// With no progress for this long, what has not arrived counts as lost.
const STALL_LIMIT: Duration = Duration::from_secs(15);
/// Tokio rounds a deadline up to a millisecond, and then its wait for that deadline too.
const TIMER_LATENESS: Duration = Duration::from_millis(2);

pub async fn measure<C: Connection>(
    args: &BenchArgs,
    topology: &Topology,
) -> Result<Report, CliError> {
    let open = |count, address| try_join_all((0..count).map(move |_| C::open(args, address)));
    let publishers = match args.drain {
        Some(_) => Vec::new(),
        None => open(args.publisher_count(), args.publisher_address.as_deref()).await?,
    };
    let mut consumers = open(args.consumer_count(), args.consumer_address.as_deref()).await?;
    let with_queues = consumers.iter_mut().zip(topology.queues.iter().cycle());
    try_join_all(with_queues.map(|(consumer, queue)| consumer.consume(queue, args.window))).await?;

    let mut tally = Tally::new(args.publisher_count(), topology.copies)?;
    if let Some(messages) = args.messages.filter(|_| args.drain.is_some()) {
        tally.expect_from_another_run(messages);
    }
    let run = Run {
        args,
        topology,
        tally: tally.into(),
    };
    let numbered = (0..).zip(publishers);
    let publishing = numbered.map(|(number, publisher)| run.publish(number, publisher));
    let with_copies = (0..topology.copies).cycle().zip(&mut consumers);
    let consuming = with_copies.map(|(copy, consumer)| run.consume(copy, consumer));
    tokio::select! {
        Err(error) = try_join_all(publishing) => return Err(error),
        Err(error) = try_join_all(consuming) => return Err(error),
        () = run.watch() => {}
    }
    let report = Report::new(args, &run.tally.borrow());
    // An ack that is lost with its socket would leave its messages to the next run. The figures hold either way.
    _ = timeout(STALL_LIMIT, join_all(consumers.into_iter().map(C::finish))).await;
    Ok(report)
}

/// What the publishers and consumers of one run share.
struct Run<'a> {
    args: &'a BenchArgs,
    topology: &'a Topology,
    tally: RefCell<Tally>,
}

impl Run<'_> {
    /// Shows progress until the run is complete or has stalled.
    async fn watch(&self) {
        let progress = ProgressBar::new_spinner();
        loop {
            sleep(WATCH_INTERVAL).await;
            let tally = self.tally.borrow();
            let is_consumed = self.args.consumer_count() == 0
                || (tally.missing() == 0 && tally.unanswered_acks == 0);
            if (tally.active_publishers == 0 && is_consumed)
                || Instant::now() > tally.last_progress + self.stall_limit()
            {
                return progress.finish_and_clear();
            }
            let rate = tally.confirmed as f64 / tally.started.elapsed().as_secs_f64();
            progress.set_message(format!(
                "{} confirmed, {} received, {rate:.0} a second",
                tally.confirmed, tally.received
            ));
            progress.tick();
        }
    }

    /// Longer by the time between two messages of one publisher, if a rate is set.
    fn stall_limit(&self) -> Duration {
        let publishers = self.args.publisher_count().into();
        let interval = |rate| Duration::from_secs(publishers) / rate;
        STALL_LIMIT + self.args.rate.map(interval).unwrap_or_default()
    }

    async fn publish(
        &self,
        publisher: u32,
        mut connection: impl Connection,
    ) -> Result<(), CliError> {
        // Random, so that PostgreSQL cannot compress it.
        let mut body: Vec<u8> = rand::random_iter().take(self.args.size as usize).collect();
        let started = self.tally.borrow().started;
        let mut unconfirmed = BTreeMap::new();
        let mut number = 0;
        loop {
            let elapsed = started.elapsed();
            let next_due = loop {
                let is_window_open = unconfirmed.len() < usize::from(self.args.window);
                let due = self.due(publisher, number, elapsed);
                let due = match due.filter(|_| is_window_open) {
                    Some(due) if due <= elapsed => due,
                    later => break later,
                };
                let sent = counts_as_sent(due, elapsed);
                let mut tally = self.tally.borrow_mut();
                tally.stamp(&mut body, publisher, number, sent);
                let key = self.topology.routing_key(publisher, number);
                connection.publish(&self.topology.exchange, &key, number, &body);
                unconfirmed.insert(number, sent);
                number += 1;
            };
            if unconfirmed.is_empty() && next_due.is_none() {
                self.tally.borrow_mut().active_publishers -= 1;
                return Ok(());
            }
            tokio::select! {
                biased;
                transferred = connection.transfer() => transferred?,
                () = sleep_until(started + next_due.unwrap_or_default()), if next_due.is_some() => {}
            }
            let now = Instant::now();
            let mut tally = self.tally.borrow_mut();
            connection.take_events(|event| {
                let Event::Confirmed(numbers) = event else {
                    return Ok(());
                };
                for (_, sent) in unconfirmed.extract_if(numbers, |_, _| true) {
                    let latency = (now - (started + sent)).as_micros() as u64;
                    tally.confirm_latency.saturating_record(latency);
                    tally.confirmed += 1;
                    tally.last_progress = now;
                }
                Ok(())
            })?;
        }
    }

    /// When a message is to be sent, if at all.
    fn due(&self, publisher: u32, number: u64, elapsed: Duration) -> Option<Duration> {
        let overall = number * u64::from(self.args.publisher_count()) + u64::from(publisher);
        let rate = self.args.rate;
        let due = rate.map_or(elapsed, |rate| Duration::from_secs(overall) / rate);
        let is_wanted = match self.args.messages {
            Some(messages) => overall < messages,
            None => due.max(elapsed) < self.args.duration,
        };
        is_wanted.then_some(due)
    }

    async fn consume(&self, copy: u32, connection: &mut impl Connection) -> Result<(), CliError> {
        loop {
            self.take_deliveries(copy, connection)?;
            connection.transfer().await?;
        }
    }

    fn take_deliveries(&self, copy: u32, connection: &mut impl Connection) -> Result<(), CliError> {
        let now = Instant::now();
        let mut tally = self.tally.borrow_mut();
        let elapsed = now - tally.started;
        connection.take_events(|event| {
            tally.last_progress = now;
            match event {
                Event::Delivered(body) => {
                    let unknown =
                        || CliError::Check("received a message that this benchmark run did not publish; use a queue that nothing else publishes to".into());
                    tally.arrive(copy, body, elapsed).ok_or_else(unknown)?;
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

/// Where a message's latency starts. A stall that held the message back counts, and the publisher's own timer does not.
fn counts_as_sent(due: Duration, sent: Duration) -> Duration {
    sent.min(due + TIMER_LATENESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_includes_a_stall_and_not_a_late_timer() {
        let at = Duration::from_micros;
        assert_eq!(counts_as_sent(at(500), at(2100)), at(2100));
        assert_eq!(counts_as_sent(at(500), at(900_000)), at(2500));
    }
}
