//! How long the oldest snapshot has kept vacuum from removing rows.
//!
//! PostgreSQL shows every role the transaction id that a snapshot holds back, but not when another role took it. So
//! the node notes when each id went by.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use sqlx::Row;
use tokio::time::Instant;

use crate::database::{DbPool, TABLES, Targets};
use crate::error::Result;

const AGING: Duration = Duration::from_secs(1);
const OLD: Duration = Duration::from_secs(3);
/// Longer than it takes a node that has just started to find a snapshot old.
const LINGERING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    Old,
    /// There has been an old snapshot a moment ago, or it is too soon to tell.
    Lingering,
    Calm,
}

pub struct Sight {
    pub oldest: Duration,
    /// A snapshot may be about to become old.
    pub is_aging: bool,
    pub pressure: Pressure,
    pub targets: Targets,
    pub has_segments: bool,
}

pub struct Snapshots {
    /// The next transaction id at each of these times. The older they are, the further apart.
    history: VecDeque<(Instant, i64)>,
    last_old_at: Instant,
}

/// A vacuum has a snapshot, but holds nothing back. This statement's own is as old as the server's oldest write.
static QUERY: LazyLock<String> = LazyLock::new(|| {
    let targets = TABLES.map(|table| {
        let name = table.name;
        format!(
            "coalesce((SELECT last_value FROM postern.{name}_segment
                       WHERE to_regclass('postern.{name}_' || last_value) IS NOT NULL), 0)"
        )
    });
    let tables = TABLES.map(|table| format!("'{}'::regclass", table.segment(0)));
    format!(
        "WITH next AS (SELECT xmax::text::int8 AS id, xmax::text::int8 + age(xmax::xid) AS at_age_zero
                       FROM pg_snapshot_xmax(pg_current_snapshot()) AS xmax),
         sessions AS MATERIALIZED (
             SELECT datname, backend_xmin, backend_xid, xact_start FROM pg_stat_activity
             WHERE pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum))
         SELECT id AS next_id,
                at_age_zero - (SELECT max(age(backend_xmin)) FROM sessions WHERE datname = current_database()) AS local,
                at_age_zero - greatest((SELECT max(age(backend_xmin)) FROM sessions WHERE datname IS NULL),
                                       (SELECT max(age(xmin)) FROM pg_replication_slots)) AS standby,
                (SELECT extract(epoch FROM now() - min(xact_start))::float8 FROM sessions
                 WHERE backend_xid IS NOT NULL OR backend_xmin IS NOT NULL AND datname = current_database()) AS shown_age,
                extract(epoch FROM current_setting('wal_receiver_status_interval')::interval)::float8 AS feedback_interval,
                ARRAY[{}] AS targets, EXISTS (SELECT FROM pg_inherits WHERE inhparent IN ({})) AS has_segments
         FROM next",
        targets.join(", "),
        tables.join(", ")
    )
});

impl Snapshots {
    pub fn new(now: Instant) -> Self {
        Self {
            history: VecDeque::new(),
            last_old_at: now,
        }
    }

    pub async fn look(&mut self, pool: &DbPool) -> Result<Sight> {
        let row = pool.fetch_one(sqlx::query(QUERY.as_str())).await?;
        let seconds = |column| -> Result<Duration> {
            let seconds: Option<f64> = row.try_get(column)?;
            Ok(Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or_default())
        };
        let held_back: [Option<i64>; 2] = [row.try_get("local")?, row.try_get("standby")?];
        let now = Instant::now();
        self.note(
            now,
            row.try_get("next_id")?,
            held_back.into_iter().flatten().min(),
        );
        let [local, standby] =
            held_back.map(|id| id.map_or(Duration::ZERO, |id| self.age(id, now)));
        // A standby reports only this often, so even with no query there it is that far behind.
        let feedback_interval =
            held_back[1].map_or(Ok(Duration::ZERO), |_| seconds("feedback_interval"))?;
        let age = local.max(standby.saturating_sub(feedback_interval));
        let pressure = if age >= OLD {
            self.last_old_at = now;
            Pressure::Old
        } else if now - self.last_old_at < feedback_interval + OLD + LINGERING {
            Pressure::Lingering
        } else {
            Pressure::Calm
        };
        Ok(Sight {
            oldest: local.max(standby).max(seconds("shown_age")?),
            is_aging: age >= AGING,
            pressure,
            targets: Targets(row.try_get("targets")?),
            has_segments: row.try_get("has_segments")?,
        })
    }

    fn note(&mut self, now: Instant, next_id: i64, held_back: Option<i64>) {
        // Ids go back after a failover.
        let is_needed =
            |id: i64| id <= next_id && held_back.is_some_and(|held_back| id > held_back);
        self.history.retain(|(_, id)| is_needed(*id));
        let is_due = match (self.history.front(), self.history.back()) {
            (Some((first, _)), Some((last, _))) => now - *last >= (now - *first) / 100,
            _ => true,
        };
        if is_due {
            self.history.push_back((now, next_id));
        }
    }

    /// How long ago a transaction had ended that this id keeps vacuum from cleaning up after.
    fn age(&self, held_back: i64, now: Instant) -> Duration {
        let mut later = self.history.iter().filter(|(_, id)| *id > held_back);
        later.next().map_or(Duration::ZERO, |(time, _)| now - *time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_of_a_week_is_timed_to_the_second_with_a_short_history() {
        let start = Instant::now();
        let at = |second: i64| start + Duration::from_secs(second as u64);
        let mut snapshots = Snapshots::new(start);
        let week = 7 * 24 * 3600;
        for second in (0..600).chain((600..=week).step_by(60)) {
            snapshots.note(at(second), 10 * second, Some((10 * second).min(50)));
        }
        assert_eq!(snapshots.age(50, at(week)), at(week) - at(6));
        assert!(snapshots.history.len() < 1000);

        snapshots.note(at(week + 1), 10 * week + 10, Some(10 * week + 10));
        assert_eq!(snapshots.age(10 * week + 10, at(week + 1)), Duration::ZERO);
        assert_eq!(snapshots.history.len(), 1);
    }
}
