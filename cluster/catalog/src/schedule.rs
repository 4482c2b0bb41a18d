//! A schedule publishes one message again and again. This says when.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use postern_protocol::{Message, Timestamp};
use serde::{Deserialize, Serialize};

pub const MAX_SCHEDULES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub vhost: String,
    pub name: String,
    pub timing: Timing,
    /// When it got this timing. An interval counts from here, and no earlier tick is published.
    pub since: Timestamp,
    /// A tick that could not be published within this time is missed.
    pub grace: Duration,
    /// Whether the last of the missed ticks is published even so.
    pub catches_up: bool,
    /// Each tick's message is made from this one.
    pub template: Message,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Timing {
    Cron {
        expression: String,
        time_zone: String,
    },
    Interval(Duration),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidTiming {
    #[error("cron must be an expression such as \"30 2 * * 1-5\": {0}")]
    Expression(String),
    #[error("there is no time zone {0:?}; give a name such as Europe/Berlin or UTC")]
    TimeZone(String),
}

/// The times at which a schedule publishes.
pub enum Ticks {
    Cron(Box<Cron>, TimeZone),
    Interval { since: Timestamp, micros: u64 },
}

impl Schedule {
    pub fn ticks(&self) -> Result<Ticks, InvalidTiming> {
        Ok(match &self.timing {
            Timing::Interval(interval) => Ticks::Interval {
                since: self.since,
                micros: (interval.as_micros() as u64).max(1),
            },
            Timing::Cron {
                expression,
                time_zone,
            } => {
                // As in the usual cron, a list or a range of hours is a fixed time too.
                let parser = CronParser::builder()
                    .fixed_time_rule(FixedTimeRule::NoWildcard)
                    .build();
                let cron = parser
                    .parse(expression)
                    .map_err(|error| InvalidTiming::Expression(error.to_string()))?;
                let zone = TimeZone::get(time_zone)
                    .map_err(|_| InvalidTiming::TimeZone(time_zone.clone()))?;
                Ticks::Cron(cron.into(), zone)
            }
        })
    }

    /// The tick to publish next, which may be due already. `last` has been published.
    pub fn next_tick(
        &self,
        ticks: &Ticks,
        last: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let done = last.unwrap_or_default().max(self.since);
        let missed_until = now.minus(self.grace);
        let next = ticks.after(done)?;
        match next > missed_until {
            true => Some(next),
            false if self.catches_up => ticks.last_until(missed_until).max(Some(next)),
            false => ticks.after(missed_until),
        }
    }
}

impl Ticks {
    /// `None` if there is no further one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Interval { micros, .. } => {
                Some(Timestamp(self.last_until(time)?.0.checked_add(*micros)?))
            }
            Self::Cron(cron, zone) => in_utc(
                &cron
                    .find_next_occurrence(&in_zone(time, zone)?, false)
                    .ok()?,
            ),
        }
    }

    fn last_until(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Interval { since, micros } => Some(Timestamp(
                since.0 + time.0.saturating_sub(since.0) / micros * micros,
            )),
            Self::Cron(cron, zone) => in_utc(
                &cron
                    .find_previous_occurrence(&in_zone(time, zone)?, true)
                    .ok()?,
            ),
        }
    }
}

/// Cut to the second, as every tick of a cron expression is.
fn in_zone(time: Timestamp, zone: &TimeZone) -> Option<jiff::ZonedDateTime> {
    Some(
        jiff::Timestamp::from_second(time.seconds().try_into().ok()?)
            .ok()?
            .to_zoned_datetime(zone.clone()),
    )
}

fn in_utc(time: &jiff::ZonedDateTime) -> Option<Timestamp> {
    Some(Timestamp::from_seconds(
        time.timestamp().as_second().try_into().ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use postern_protocol::{Draft, MessageId};

    use super::*;

    fn at(time: &str) -> Timestamp {
        Timestamp::parse(&format!("2027-{time}:00Z")).unwrap()
    }

    fn in_berlin(expression: &str, since: &str) -> Schedule {
        Schedule {
            vhost: "/".into(),
            name: "job".into(),
            timing: Timing::Cron {
                expression: expression.into(),
                time_zone: "Europe/Berlin".into(),
            },
            since: at(since),
            grace: Duration::from_secs(60),
            catches_up: false,
            template: Message::new(MessageId::from_random(0), Timestamp(0), Draft::default()),
        }
    }

    fn first<const N: usize>(schedule: &Schedule) -> [Timestamp; N] {
        let (ticks, mut last) = (schedule.ticks().unwrap(), schedule.since);
        [(); N].map(|()| {
            last = ticks.after(last).unwrap();
            last
        })
    }

    #[test]
    fn a_fixed_time_runs_once_on_the_days_that_the_clocks_change() {
        assert_eq!(
            first(&in_berlin("30 2 * * *", "03-27T00:00")),
            ["03-27T01:30", "03-28T01:00", "03-29T00:30"].map(at)
        );
        assert_eq!(
            first(&in_berlin("30 2 * * *", "10-30T00:00")),
            ["10-30T00:30", "10-31T00:30", "11-01T01:30"].map(at)
        );
        assert_eq!(
            first(&in_berlin("30 2,14 * * *", "10-31T00:00")),
            ["10-31T00:30", "10-31T13:30"].map(at)
        );
    }

    #[test]
    fn a_wildcard_keeps_its_pace_when_the_clocks_change() {
        assert_eq!(
            first(&in_berlin("30 * * * *", "03-28T00:00")),
            ["03-28T00:30", "03-28T01:30", "03-28T02:30"].map(at)
        );
        assert_eq!(
            first(&in_berlin("30 * * * *", "10-31T00:00")),
            ["10-31T00:30", "10-31T01:30", "10-31T02:30"].map(at)
        );
    }

    #[test]
    fn missed_ticks_are_skipped_or_caught_up_once() {
        let hourly = in_berlin("0 * * * *", "06-01T00:00");
        for timing in [
            hourly.timing.clone(),
            Timing::Interval(Duration::from_secs(3600)),
        ] {
            let next = |catches_up, last, now: Timestamp| {
                let schedule = Schedule {
                    catches_up,
                    timing: timing.clone(),
                    ..hourly.clone()
                };
                schedule
                    .next_tick(&schedule.ticks().unwrap(), Some(at(last)), now)
                    .unwrap()
            };
            let within_grace = at("06-01T02:00").plus(Duration::from_secs(59));
            assert_eq!(next(false, "06-01T01:00", within_grace), at("06-01T02:00"));
            assert_eq!(
                next(false, "06-01T01:00", at("06-01T07:20")),
                at("06-01T08:00")
            );
            assert_eq!(
                next(true, "06-01T01:00", at("06-01T07:20")),
                at("06-01T07:00")
            );
            assert_eq!(
                next(true, "06-01T07:00", at("06-01T07:20")),
                at("06-01T08:00")
            );
            // A clock that is set back repeats nothing.
            assert_eq!(
                next(true, "06-01T07:00", at("06-01T03:00")),
                at("06-01T08:00")
            );
        }
    }
}
