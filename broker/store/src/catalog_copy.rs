//! The database's copy of the catalog.

use postern_catalog::Record;
use postern_catalog::{CatalogCopy, CopyStatus, CopyWrite, Id, Identity};
use sqlx::Row;
use sqlx::postgres::PgRow;
use tokio::time::sleep;

use super::database::Statement;
use super::health::{LOCK_ATTEMPTS, LOCK_PAUSE, SERVING_LOCK};
use super::rows::{signed, unsigned};
use super::{Errand, Store, StoreError};

/// What a record costs beside its bytes, with its indexes.
const ROW_WEIGHT: usize = 256;

impl CatalogCopy for Store {
    type Error = StoreError;

    fn is_away(&self) -> bool {
        self.health.is_away()
    }

    fn may_pass(error: &StoreError) -> bool {
        error.may_pass()
    }

    async fn find_primary(&self) -> Result<(), StoreError> {
        self.database
            .ask_warden(Errand::FindPrimary)
            .await
            .map(drop)
    }

    async fn status(&self) -> Result<Option<CopyStatus>, StoreError> {
        let query = sqlx::query("SELECT id, generation, position FROM postern.cluster");
        let rows = self.pool.fetch(query).await?;
        let read = |row| {
            Ok(CopyStatus {
                identity: identity_in(row)?,
                position: unsigned(row, "position")?,
            })
        };
        rows.first().map(read).transpose()
    }

    async fn found(&self, cluster: u64) -> Result<Identity, StoreError> {
        for _ in 0..LOCK_ATTEMPTS {
            let query = sqlx::query(
                "INSERT INTO postern.cluster (id, generation, position, next_id)
                 SELECT $1, 1, 0, 0 WHERE pg_try_advisory_xact_lock($2)
                 ON CONFLICT (only_row) DO UPDATE SET id = $1, generation = cluster.generation + 1, position = 0
                 RETURNING id, generation",
            );
            let query = query.bind(cluster.cast_signed()).bind(SERVING_LOCK);
            if let Some(row) = self.pool.fetch(query).await?.first() {
                return identity_in(row);
            }
            sleep(LOCK_PAUSE).await;
        }
        Err(StoreError::InUse)
    }

    async fn records(&self) -> Result<Vec<(Id, Record)>, StoreError> {
        let rows = self
            .pool
            .fetch(sqlx::query(
                "SELECT id, record FROM postern.catalog ORDER BY id",
            ))
            .await?;
        let read = |row: &PgRow| {
            let record =
                rmp_serde::from_slice(row.try_get("record")?).map_err(StoreError::damaged)?;
            Ok((Id(unsigned(row, "id")?), record))
        };
        rows.iter().map(read).collect()
    }

    async fn write(&self, write: CopyWrite) -> Result<bool, StoreError> {
        let present = || {
            write
                .changes
                .iter()
                .filter_map(|(id, record)| Some((id.0, record.as_ref()?)))
        };
        let records: Result<Vec<_>, _> = present()
            .map(|(_, record)| rmp_serde::to_vec_named(record))
            .collect();
        let records = records.map_err(StoreError::damaged)?;
        let bytes_written = records.iter().map(|record| ROW_WEIGHT + record.len()).sum();
        let listings: Vec<_> = present().map(|(_, record)| listing(record)).collect();
        // A queue's fence row is made here and nowhere else, so no late claim can bring a deleted queue back.
        let query = sqlx::query(
            "WITH advanced AS (
                 UPDATE postern.cluster SET position = $3, next_id = $4 WHERE id = $1 AND position = $2 RETURNING 1
             ), put AS (
                 INSERT INTO postern.catalog (id, record, kind, vhost, name, is_durable)
                 SELECT unnest($5::int8[]), unnest($6::bytea[]), unnest($10::text[]), unnest($11::bytea[]),
                        unnest($12::bytea[]), unnest($13::bool[]) FROM advanced
                 ON CONFLICT (id) DO UPDATE SET record = excluded.record, kind = excluded.kind
             ), removed AS (
                 DELETE FROM postern.catalog WHERE EXISTS (SELECT FROM advanced) AND id = ANY ($7::int8[])
             ), unlisted AS (
                 DELETE FROM postern.catalog
                 WHERE $8 AND EXISTS (SELECT FROM advanced) AND id NOT IN (SELECT unnest($5::int8[]))
             ), fences AS (
                 INSERT INTO postern.queues (id) SELECT unnest($9::int8[]) FROM advanced ON CONFLICT DO NOTHING
             )
             SELECT FROM advanced",
        )
        .bind(write.expected.identity.cluster.cast_signed())
        .bind(write.expected.position.cast_signed())
        .bind(write.position.cast_signed())
        .bind(write.next_id.0.cast_signed())
        .bind(signed(present().map(|(id, _)| id)))
        .bind(records)
        .bind(signed(write.changes.iter().filter(|(_, record)| record.is_none()).map(|(id, _)| id.0)))
        .bind(write.is_complete)
        .bind(signed(present().filter(|(_, record)| record.is_live_queue()).map(|(id, _)| id)))
        .bind(column(&listings, |listing| listing.kind))
        .bind(column(&listings, |listing| listing.vhost.as_bytes()))
        .bind(column(&listings, |listing| listing.name.as_bytes()))
        .bind(column(&listings, |listing| listing.is_durable));
        Ok(!self
            .pool
            .fetch_evicting_blockers(Statement {
                query,
                bytes_written,
            })
            .await?
            .is_empty())
    }
}

/// What the SQL functions and views know of a record.
#[derive(Clone, Copy)]
struct Listing<'a> {
    kind: &'static str,
    vhost: &'a str,
    name: &'a str,
    is_durable: bool,
}

fn listing(record: &Record) -> Option<Listing<'_>> {
    let (kind, vhost, name, is_durable) = match record {
        Record::Vhost(vhost) => ("vhost", vhost, "", true),
        Record::Exchange(exchange) | Record::TransientExchange(exchange) => {
            let kind = if exchange.options.internal {
                "internal exchange"
            } else {
                "exchange"
            };
            (
                kind,
                &exchange.vhost,
                &*exchange.name,
                exchange.options.durable,
            )
        }
        Record::Queue(queue) | Record::TransientQueue(queue) => (
            queue.options.parsed_arguments().kind.name(),
            &queue.vhost,
            &*queue.name,
            queue.is_durable(),
        ),
        _ => return None,
    };
    Some(Listing {
        kind,
        vhost,
        name,
        is_durable,
    })
}

fn column<'a, T>(
    listings: &[Option<Listing<'a>>],
    read: impl Fn(Listing<'a>) -> T,
) -> Vec<Option<T>> {
    listings.iter().map(|listing| listing.map(&read)).collect()
}

fn identity_in(row: &PgRow) -> Result<Identity, StoreError> {
    Ok(Identity {
        cluster: unsigned(row, "id")?,
        generation: row.try_get::<i32, _>("generation")?.cast_unsigned(),
    })
}
