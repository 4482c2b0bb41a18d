//! Reads and writes sessions, one statement for all the clients that wait.

use std::sync::Arc;

use bytes::Bytes;
use postern_protocol::Message;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::model::{SessionKey, SessionRow, SessionWrite};
use crate::batch::{Outcomes, Worker};
use crate::database::{DbPool, Statement};
use crate::error::Result;
use crate::rows::{signed, unsigned};

pub struct SessionReader(pub Arc<DbPool>);

impl Worker for SessionReader {
    type Job = SessionKey;
    type Output = Option<SessionRow>;

    async fn run(&mut self, keys: &[SessionKey]) -> Outcomes<Self::Output> {
        let sql = "SELECT found.* FROM unnest($1::int8[], $2::bytea[]) WITH ORDINALITY AS given (vhost_id, client_id, place)
                   LEFT JOIN LATERAL (SELECT version, record, handshakes FROM postern.mqtt_sessions s
                                      WHERE (s.vhost_id, s.client_id) = (given.vhost_id, given.client_id) OFFSET 0) found ON true
                   ORDER BY place";
        let query = sqlx::query(sql)
            .bind(signed(keys.iter().map(|key| key.vhost.0)))
            .bind(Vec::from_iter(
                keys.iter().map(|key| key.client_id.as_bytes()),
            ));
        Ok(self.0.fetch(query).await?.iter().map(session_in).collect())
    }
}

fn session_in(row: &PgRow) -> Result<Option<SessionRow>> {
    let Some(record) = row.try_get("record")? else {
        return Ok(None);
    };
    Ok(Some(SessionRow {
        version: unsigned(row, "version")?,
        record: Bytes::copy_from_slice(record),
        handshakes: Bytes::copy_from_slice(row.try_get("handshakes")?),
    }))
}

pub struct SessionWriter(pub Arc<DbPool>);

const WRITE: &str = "
    WITH saved AS MATERIALIZED (
        SELECT array_agg(postern.save_mqtt_session(expected, (vhost_id, version, holder_run, due_at, client_id, record, handshakes))) AS outcomes
        FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::bytea[], $7::bytea[], $8::bytea[])
            AS given (expected, vhost_id, version, holder_run, due_at, client_id, record, handshakes))
    SELECT outcomes,
           (SELECT count(postern.retain((vhost_id, expires_at, topic, properties, body)))
            FROM unnest($9::int8[], $10::int8[], $11::int8[], $12::bytea[], $13::bytea[], $14::bytea[])
                AS given (place, vhost_id, expires_at, topic, properties, body)
            WHERE outcomes[place] = 'saved'),
           (SELECT count(postern.post(vhost, NULL, properties, body))
            FROM unnest($15::int8[], $16::bytea[], $17::bytea[], $18::bytea[]) AS given (place, vhost, properties, body)
            WHERE outcomes[place] = 'saved')
    FROM saved";

impl Worker for SessionWriter {
    type Job = SessionWrite;
    type Output = bool;

    fn weight(write: &SessionWrite) -> usize {
        let messages = write
            .retained
            .iter()
            .map(|(_, message)| message)
            .chain(&write.posted.1);
        let row = write
            .change
            .iter()
            .flat_map(|change| change.record.iter().chain([&change.handshakes]));
        messages.map(Message::size).chain(row.map(Bytes::len)).sum()
    }

    async fn run(&mut self, jobs: &[SessionWrite]) -> Outcomes<bool> {
        // All nodes lock rows in one order, so that none waits for another in a circle.
        let mut order = Vec::from_iter(0..jobs.len());
        order.sort_by_key(|index| &jobs[*index].key);
        let writes = Vec::from_iter(order.iter().map(|index| &jobs[*index]));
        let placed = (1_i64..).zip(&writes);
        let mut retained = Vec::from_iter(placed.clone().flat_map(|(place, write)| {
            write
                .retained
                .iter()
                .map(move |(topic, message)| (place, write.key.vhost, topic, message))
        }));
        retained.sort_by_key(|(_, vhost, topic, _)| (*vhost, *topic));
        let posted = Vec::from_iter(placed.flat_map(|(place, write)| {
            write
                .posted
                .1
                .iter()
                .map(move |message| (place, &write.posted.0, message))
        }));

        let query = sqlx::query(WRITE)
            .bind(column(&writes, |write| {
                write.expected.map(u64::cast_signed)
            }))
            .bind(column(&writes, |write| write.key.vhost.0.cast_signed()))
            .bind(column(&writes, |write| write.version.cast_signed()))
            .bind(column(&writes, |write| {
                write.change.as_ref()?.holder_run.map(u64::cast_signed)
            }))
            .bind(column(&writes, |write| {
                Some(write.change.as_ref()?.due_at?.0.cast_signed())
            }))
            .bind(column(&writes, |write| write.key.client_id.as_bytes()))
            .bind(column(&writes, |write| {
                write.change.as_ref()?.record.as_deref()
            }))
            .bind(column(&writes, |write| {
                Some(&write.change.as_ref()?.handshakes[..])
            }))
            .bind(column(&retained, |(place, ..)| *place))
            .bind(column(&retained, |(_, vhost, ..)| vhost.0.cast_signed()))
            .bind(column(&retained, |(.., message)| {
                Some(message.fixed_expiry()?.0.cast_signed())
            }))
            .bind(column(&retained, |(.., topic, _)| topic.as_bytes()))
            .bind(column(&retained, |(.., message)| message.properties()))
            .bind(column(&retained, |(.., message)| message.body()))
            .bind(column(&posted, |(place, ..)| *place))
            .bind(column(&posted, |(_, vhost, _)| vhost.as_bytes()))
            .bind(column(&posted, |(.., message)| message.properties()))
            .bind(column(&posted, |(.., message)| message.body()));
        let statement = Statement::writing(jobs.iter().map(Self::weight).sum(), query);
        // A node that was paused in the middle of this statement holds the rows.
        let row = self.0.fetch_evicting_blockers(statement).await?.pop();
        let outcomes: Vec<String> = row.ok_or(sqlx::Error::RowNotFound)?.try_get("outcomes")?;
        let mut outcomes = Vec::from_iter(order.into_iter().zip(outcomes));
        outcomes.sort();
        Ok(outcomes
            .into_iter()
            .map(|(_, outcome)| Ok(outcome != "refused"))
            .collect())
    }
}

fn column<'a, R, T>(rows: &'a [R], value: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}
