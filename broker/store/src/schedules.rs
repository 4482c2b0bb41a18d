//! The ticks that schedules have published.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use postern_catalog::Id;
use postern_protocol::{Message, MessageId, Timestamp};
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, Statement};
use crate::error::Result;
use crate::rows::{signed, unsigned};

#[derive(Clone)]
pub struct Tick {
    pub schedule: Id,
    pub time: Timestamp,
    pub vhost: String,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LastRun {
    pub tick: Timestamp,
    pub published_at: Timestamp,
    pub message_id: MessageId,
}

#[async_trait]
pub trait ScheduleStore: Send + Sync {
    async fn last_runs(&self, schedules: Vec<Id>) -> Result<BTreeMap<Id, LastRun>>;

    /// Like [`Self::last_runs`], but no failover can undo these ticks.
    async fn durable_ticks(&self, schedules: Vec<Id>) -> Result<BTreeMap<Id, Timestamp>>;

    /// Puts each in the inbox, unless its schedule has had this tick or a later one. It takes one tick of a schedule
    /// at most, and returns the schedules that the database knows. Safe to repeat.
    async fn publish_ticks(&self, ticks: Vec<Tick>) -> Result<Vec<Id>>;

    async fn forget_deleted_schedules(&self) -> Result<()>;
}

pub struct PgSchedules(pub Arc<DbPool>);

#[async_trait]
impl ScheduleStore for PgSchedules {
    async fn last_runs(&self, schedules: Vec<Id>) -> Result<BTreeMap<Id, LastRun>> {
        let sql = "SELECT schedule_id, tick, published_at, uuid_send(message_id) AS id_bytes
                   FROM postern.schedule_runs WHERE schedule_id = ANY ($1)";
        let read = |row: &PgRow| {
            let run = LastRun {
                tick: Timestamp(unsigned(row, "tick")?),
                published_at: Timestamp(unsigned(row, "published_at")?),
                message_id: MessageId::from_bytes(row.try_get("id_bytes")?),
            };
            Ok((Id(unsigned(row, "schedule_id")?), run))
        };
        let query = sqlx::query(sql).bind(signed(schedules.iter().map(|id| id.0)));
        Ok(self.0.all(query, read).await?.into_iter().collect())
    }

    async fn durable_ticks(&self, schedules: Vec<Id>) -> Result<BTreeMap<Id, Timestamp>> {
        let sql =
            "SELECT schedule_id, tick FROM postern.schedule_runs WHERE schedule_id = ANY ($1)";
        let read = |row: &PgRow| {
            Ok((
                Id(unsigned(row, "schedule_id")?),
                Timestamp(unsigned(row, "tick")?),
            ))
        };
        let query = sqlx::query(sql).bind(signed(schedules.iter().map(|id| id.0)));
        self.0
            .fetch_durable(query)
            .await?
            .iter()
            .map(read)
            .collect()
    }

    async fn publish_ticks(&self, ticks: Vec<Tick>) -> Result<Vec<Id>> {
        // A repeat locks its row, and so waits for a standby that may lack the first attempt.
        let sql = "WITH ticks AS MATERIALIZED (
                       SELECT * FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[], $5::bytea[])
                           AS given (id, tick, vhost, properties, body)
                       WHERE EXISTS (SELECT FROM postern.catalog c WHERE c.id = given.id OFFSET 0)),
                   raised AS (
                       INSERT INTO postern.schedule_runs AS last (schedule_id, tick, published_at, message_id)
                       SELECT id, tick, postern.number_at(properties, 19, 8), postern.id_of(properties) FROM ticks
                       ON CONFLICT (schedule_id) DO UPDATE
                       SET tick = excluded.tick, published_at = excluded.published_at, message_id = excluded.message_id
                       WHERE last.tick < excluded.tick
                       RETURNING schedule_id)
                   SELECT id, CASE WHEN id IN (TABLE raised) THEN postern.post(vhost, NULL, properties, body)::text END FROM ticks";
        let query = sqlx::query(sql)
            .bind(signed(ticks.iter().map(|tick| tick.schedule.0)))
            .bind(signed(ticks.iter().map(|tick| tick.time.0)))
            .bind(Vec::from_iter(
                ticks.iter().map(|tick| tick.vhost.as_bytes()),
            ))
            .bind(Vec::from_iter(
                ticks.iter().map(|tick| tick.message.properties()),
            ))
            .bind(Vec::from_iter(ticks.iter().map(|tick| tick.message.body())));
        let bytes = ticks.iter().map(|tick| tick.message.size()).sum();
        // A leader that was paused in the middle of this statement holds the rows.
        let known = self
            .0
            .fetch_evicting_blockers(Statement::writing(bytes, query))
            .await?;
        known
            .iter()
            .map(|row| unsigned(row, "id").map(Id))
            .collect()
    }

    async fn forget_deleted_schedules(&self) -> Result<()> {
        let sql = "DELETE FROM postern.schedule_runs
                   WHERE NOT EXISTS (SELECT FROM postern.catalog WHERE id = schedule_id OFFSET 0)";
        self.0.fetch(sqlx::query(sql)).await.map(drop)
    }
}
