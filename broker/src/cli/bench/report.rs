//! The figures of a finished run, as text or as JSON.

use std::fmt;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::BenchArgs;
use super::tally::Tally;
use crate::cli::CliError;

#[derive(Serialize)]
pub struct Report {
    sent: u64,
    confirmed: u64,
    received: u64,
    duplicates: u64,
    /// `None` without consumers, when it cannot be known.
    lost: Option<u64>,
    /// From the first publish to the last answer, whether to a publish or to an ack.
    seconds: f64,
    messages_per_second: f64,
    confirm_latency_ms: Option<Percentiles>,
    delivery_latency_ms: Option<Percentiles>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p95: f64,
    p99: f64,
    max: f64,
}

impl Percentiles {
    fn of(micros: &Histogram<u64>) -> Self {
        let [p50, p95, p99, max] = [0.5, 0.95, 0.99, 1.0]
            .map(|quantile| micros.value_at_quantile(quantile) as f64 / 1000.0);
        Self { p50, p95, p99, max }
    }
}

impl Report {
    pub fn new(args: &BenchArgs, tally: &Tally) -> Self {
        let seconds = (tally.last_progress - tally.started).as_secs_f64();
        let has_consumers = args.consumer_count() > 0;
        let is_publishing = args.drain.is_none();
        let finished = if has_consumers {
            tally.received
        } else {
            tally.confirmed
        };
        Self {
            sent: tally.sent,
            confirmed: tally.confirmed,
            received: tally.received,
            duplicates: tally.duplicates,
            lost: has_consumers.then(|| tally.missing()),
            seconds,
            messages_per_second: finished as f64 / seconds.max(f64::EPSILON),
            confirm_latency_ms: is_publishing.then(|| Percentiles::of(&tally.confirm_latency)),
            delivery_latency_ms: (has_consumers && is_publishing)
                .then(|| Percentiles::of(&tally.delivery_latency)),
        }
    }

    pub fn verdict(&self) -> Result<(), CliError> {
        let problem = match (self.sent - self.confirmed, self.lost.unwrap_or(0)) {
            (0, 0) => return Ok(()),
            (0, lost) => format!("{lost} confirmed messages did not arrive"),
            (unconfirmed, _) => {
                format!("the broker stalled with {unconfirmed} messages unconfirmed")
            }
        };
        Err(CliError::Check(problem))
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { p50, p95, p99, max } = self;
        write!(
            formatter,
            "p50 {p50:.1} ms, p95 {p95:.1} ms, p99 {p99:.1} ms, max {max:.1} ms"
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = self.messages_per_second;
        write!(out, "throughput  {rate:.0} messages a second, ")?;
        writeln!(out, "over {:.1} s", self.seconds)?;
        if let Some(latency) = &self.confirm_latency_ms {
            writeln!(out, "confirm     {latency}")?;
        }
        if let Some(latency) = &self.delivery_latency_ms {
            writeln!(out, "delivery    {latency}")?;
        }
        write!(out, "messages    {} confirmed, ", self.confirmed)?;
        let Some(lost) = self.lost else {
            return write!(out, "and left in the queue");
        };
        write!(out, "{} received, ", self.received)?;
        write!(out, "{} duplicates, {lost} lost", self.duplicates)
    }
}
