//! The database's copy of the catalog.

use std::sync::Arc;

use postern_catalog::{CatalogCopy, CopyStatus, CopyWrite, Id, Identity, Record};
use sqlx::postgres::PgRow;
use tokio::time::sleep;

use crate::database::{
    DbPool, LOCK_ATTEMPTS, LOCK_PAUSE, Request, SERVING_LOCK, Statement, with_numbers,
};
use crate::error::{Result, StoreError};
use crate::health::PgHealth;
use crate::rows::{cluster_level, decoded, signed, unsigned, unsigned_32};

/// What a record costs beside its bytes, with its indexes.
const ROW_WEIGHT: usize = 256;

pub struct PgCatalogCopy {
    pub(crate) pool: Arc<DbPool>,
    pub(crate) health: Arc<PgHealth>,
}

impl CatalogCopy for PgCatalogCopy {
    type Error = StoreError;

    fn is_away(&self) -> bool {
        self.health.is_away()
    }

    fn may_pass(error: &StoreError) -> bool {
        error.may_pass()
    }

    async fn find_primary(&self) -> Result<()> {
        let finding = self.pool.database.ask_monitor(Request::FindPrimary);
        finding.await.map(drop)
    }

    async fn status(&self) -> Result<Option<CopyStatus>> {
        let query = sqlx::query(
            "SELECT id, generation, position, level FROM postern.cluster, postern.cluster_level",
        );
        let read = |row: &PgRow| {
            Ok(CopyStatus {
                identity: identity_in(row)?,
                position: unsigned(row, "position")?,
                level: cluster_level(row)?,
            })
        };
        self.pool.first(query, read).await
    }

    async fn found(&self, cluster: u64) -> Result<Identity> {
        for _ in 0..LOCK_ATTEMPTS {
            // An attempt that met its deadline may yet be carried out, and must not undo a later one.
            let last = self
                .status()
                .await?
                .map_or(0, |last| last.identity.generation);
            let query = sqlx::query(
                "INSERT INTO postern.cluster (id, generation, position, next_id)
                 SELECT $1, 1, 0, 0 WHERE pg_try_advisory_xact_lock($2)
                 ON CONFLICT (only_row) DO UPDATE SET id = $1, generation = cluster.generation + 1, position = 0
                 WHERE cluster.generation = $3
                 RETURNING id, generation",
            );
            let query = query
                .bind(cluster.cast_signed())
                .bind(SERVING_LOCK)
                .bind(i64::from(last));
            if let Some(row) = self.pool.fetch(query).await?.first() {
                return identity_in(row);
            }
            sleep(LOCK_PAUSE).await;
        }
        Err(StoreError::InUse)
    }

    async fn records(&self) -> Result<Vec<(Id, Record)>> {
        let query = sqlx::query("SELECT id, record FROM postern.catalog ORDER BY id");
        let read = |row: &PgRow| Ok((Id(unsigned(row, "id")?), decoded(row, "record")?));
        self.pool.all(query, read).await
    }

    async fn write(&self, write: CopyWrite) -> Result<bool> {
        let changes = || write.changes.iter();
        let present = || changes().filter_map(|(id, record)| Some((id.0, record.as_ref()?)));
        let removed = changes().filter(|(_, record)| record.is_none());
        let live_queues = present().filter(|(_, record)| record.is_live_queue());
        let records = present().map(|(_, record)| rmp_serde::to_vec_named(record));
        let records: Result<Vec<_>, _> = records.collect();
        let records = records.map_err(StoreError::damaged)?;
        let bytes_written = records.iter().map(|record| ROW_WEIGHT + record.len()).sum();
        let listings: Vec<_> = present().map(|(_, record)| listing(record)).collect();
        // A queue's fence row is made here and nowhere else, so no late owner can bring a deleted queue back.
        let sql = "WITH advanced AS (
                 UPDATE postern.cluster SET position = $3, next_id = $4 WHERE id = $1 AND position = $2 RETURNING 1
             ), raised AS (
                 UPDATE postern.cluster_level SET level = $14 WHERE level < $14 AND EXISTS (SELECT FROM advanced)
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
             SELECT FROM advanced";
        let query = with_numbers(
            sql,
            [write.expected.identity.cluster, write.expected.position],
        )
        .bind(write.position.cast_signed())
        .bind(write.next_id.0.cast_signed())
        .bind(signed(present().map(|(id, _)| id)))
        .bind(records)
        .bind(signed(removed.map(|(id, _)| id.0)))
        .bind(write.is_complete)
        .bind(signed(live_queues.map(|(id, _)| id)))
        .bind(column(&listings, |listing| listing.kind))
        .bind(column(&listings, |listing| listing.vhost.as_bytes()))
        .bind(column(&listings, |listing| listing.name.as_bytes()))
        .bind(column(&listings, |listing| listing.is_durable))
        .bind(i64::from(write.level.0));
        let statement = Statement::writing(bytes_written, query);
        let advanced = self.pool.fetch_evicting_blockers(statement).await?;
        Ok(!advanced.is_empty())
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
    Some(match record {
        Record::Vhost(vhost) | Record::VhostWithSettings(vhost, _) => Listing {
            kind: "vhost",
            vhost,
            name: "",
            is_durable: true,
        },
        Record::Exchange(exchange) | Record::TransientExchange(exchange) => Listing {
            kind: if exchange.options.internal {
                "internal exchange"
            } else {
                "exchange"
            },
            vhost: &exchange.vhost,
            name: &exchange.name,
            is_durable: exchange.options.durable,
        },
        Record::Queue(queue) | Record::TransientQueue(queue) => Listing {
            kind: queue.options.parsed_arguments().kind.name(),
            vhost: &queue.vhost,
            name: &queue.name,
            is_durable: queue.is_durable(),
        },
        _ => return None,
    })
}

fn column<'a, T>(
    listings: &[Option<Listing<'a>>],
    read: impl Fn(Listing<'a>) -> T,
) -> Vec<Option<T>> {
    listings.iter().map(|listing| listing.map(&read)).collect()
}

fn identity_in(row: &PgRow) -> Result<Identity> {
    Ok(Identity {
        cluster: unsigned(row, "id")?,
        generation: unsigned_32(row, "generation")?,
    })
}
