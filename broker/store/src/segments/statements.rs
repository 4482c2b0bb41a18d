//! What the leader does to one segment.
//!
//! Each change is one statement, so that a node which is paused holds no lock. It changes nothing if it cannot have
//! its lock at once, or nearly; the next survey shows what came of it. Its commit does not wait for the standby,
//! since every writer would wait too. Whatever rests on it comes later in the log.

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Row};

use super::survey::{Measures, foreign_locks};
use crate::database::{DbPool, SegmentNumber, Table};
use crate::error::Result;

/// For Postern's own statements to end. All later ones wait meanwhile.
const LOCK_PATIENCE: &str = "100ms";
/// Creating waits only for a vacuum, and holds up no reads or writes. After a second, autovacuum gives way.
const VACUUM_PATIENCE: &str = "1500ms";
const SAMPLED_PAGES: f64 = 128.0;
const MAX_BYTES_MOVED: usize = 1 << 20;
/// Whoever writes a row to a segment shares an advisory lock with this first key, and the segment's oid as its second.
/// No lock on the table would keep out inserts without also keeping out the deletes, which search every segment.
const INSERT_LOCK_CLASS: i32 = i32::from_be_bytes(*b"pseg");

pub struct Segment<'a> {
    pub table: &'a Table,
    pub number: SegmentNumber,
    pub pool: &'a DbPool,
}

impl Segment<'_> {
    fn name(&self) -> String {
        self.table.segment(self.number)
    }

    /// It gets the table's owner, as whom applications publish, and its readers, as whom a backup may run.
    pub async fn create(&self) -> Result<()> {
        let (name, table) = (self.name(), self.table.segment(0));
        let create = format!(
            "CREATE TABLE {name} (
                 LIKE {table} INCLUDING INDEXES INCLUDING STORAGE,
                 CONSTRAINT takes_insert_lock CHECK (pg_advisory_xact_lock_shared({INSERT_LOCK_CLASS}, tableoid::int4) IS NOT NULL)
             ) INHERITS ({table})
             WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off, toast_tuple_target = 8160);
             EXECUTE (SELECT 'ALTER TABLE {name} OWNER TO ' || relowner::regrole FROM pg_class WHERE oid = '{table}'::regclass);
             EXECUTE (SELECT concat('GRANT SELECT ON {name} TO CURRENT_USER',
                                    string_agg(', ' || coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), ''))
                      FROM pg_class, aclexplode(relacl) WHERE oid = '{table}'::regclass AND privilege_type = 'SELECT');"
        );
        self.change(VACUUM_PATIENCE, &create).await
    }

    /// Makes it take the table's new rows.
    pub async fn open(&self) -> Result<()> {
        let open = format!(
            "PERFORM setval('postern.{}_segment', {});",
            self.table.name, self.number
        );
        self.change(LOCK_PATIENCE, &open).await
    }

    /// From a sample of its pages.
    pub async fn live_bytes(&self, measures: Measures) -> Result<f64> {
        let share = (SAMPLED_PAGES / measures.pages.max(1) as f64).min(1.0);
        let sampled = self.fetch(format!(
            "SELECT coalesce(sum({}), 0)::float8 FROM ONLY {} TABLESAMPLE SYSTEM ({})",
            self.table.row_bytes,
            self.name(),
            100.0 * share
        ));
        let bytes: f64 = sampled
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?
            .try_get(0)?;
        Ok(bytes / share)
    }

    /// Moves the first live rows of these pages to `target`. Returns the page of the first, if there was any.
    pub async fn move_rows(
        &self,
        pages: std::ops::Range<u64>,
        target: SegmentNumber,
    ) -> Result<Option<u64>> {
        let (name, target) = (self.name(), self.table.segment(target));
        let found = self.fetch(format!(
            "SELECT array_agg(ctid)::text AS rows, min((ctid::text::point)[0])::int8 AS first_page
             FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before
                   FROM (SELECT ctid, {} AS size FROM ONLY {name}
                         WHERE ctid >= '({},0)' AND ctid < '({},0)' LIMIT 2000) live) sized
             WHERE before < {MAX_BYTES_MOVED} HAVING count(*) > 0",
            self.table.row_bytes, pages.start, pages.end
        ));
        let Some(found) = found.await?.pop() else {
            return Ok(None);
        };
        let rows: String = found.try_get("rows")?;
        // A statement locks its tables before it takes its snapshot, so no delete can miss a row that moves.
        let moving = format!(
            "WITH moved AS (DELETE FROM ONLY {name} WHERE ctid = ANY ('{rows}') RETURNING *)
             INSERT INTO {target} OVERRIDING SYSTEM VALUE SELECT * FROM moved ON CONFLICT DO NOTHING;"
        );
        self.change_under_lock("EXCLUSIVE", &moving).await?;
        Ok(Some(found.try_get::<i64, _>("first_page")?.cast_unsigned()))
    }

    /// A node that had not heard of the new target may have added a row. Only such a node waits for the search, unless
    /// someone has dropped the constraint: then the search is repeated under the table's lock.
    pub async fn truncate_if_empty(&self) -> Result<()> {
        let name = self.name();
        let truncate = format!(
            "IF NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = '{name}'::regclass AND conname = 'takes_insert_lock') THEN
                 IF EXISTS (SELECT FROM ONLY {name}) THEN RETURN; END IF;
             END IF;
             TRUNCATE ONLY {name};"
        );
        let truncate = self.under_lock("ACCESS EXCLUSIVE", &truncate);
        let if_empty = format!(
            "SET LOCAL enable_seqscan = on;
             IF NOT pg_try_advisory_xact_lock({INSERT_LOCK_CLASS}, '{name}'::regclass::int4) THEN RETURN; END IF;
             IF EXISTS (SELECT FROM ONLY {name}) THEN RETURN; END IF;
             {truncate}"
        );
        self.change(LOCK_PATIENCE, &if_empty).await
    }

    /// A dump that has listed the tables, and has yet to lock them, would fail. It has locked the catalog by then.
    pub async fn drop_if_empty(&self) -> Result<()> {
        let (name, locks) = (self.name(), foreign_locks());
        let drop = format!(
            "IF pg_relation_size('{name}') = 0
                AND NOT EXISTS (SELECT FROM ({locks}) held WHERE relation IN ('pg_extension'::regclass, 'pg_class'::regclass))
                AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pg_dump' AND datname = current_database())
             THEN DROP TABLE {name}; END IF;"
        );
        self.change_under_lock("ACCESS EXCLUSIVE", &drop).await
    }

    async fn change_under_lock(&self, mode: &str, change: &str) -> Result<()> {
        self.change(LOCK_PATIENCE, &self.under_lock(mode, change))
            .await
    }

    /// Never queues up behind someone else's lock.
    fn under_lock(&self, mode: &str, change: &str) -> String {
        let (name, locks) = (self.name(), foreign_locks());
        format!(
            "IF EXISTS (SELECT FROM ({locks}) held WHERE relation = '{name}'::regclass) THEN RETURN; END IF;
             LOCK ONLY {name} IN {mode} MODE;
             {change}"
        )
    }

    async fn change(&self, patience: &str, change: &str) -> Result<()> {
        let block = format!(
            "DO $$ BEGIN
                 SET LOCAL lock_timeout = '{patience}';
                 SET LOCAL synchronous_commit = off;
                 {change}
             EXCEPTION WHEN lock_not_available THEN NULL;
             END $$"
        );
        self.fetch(block).await.map(drop)
    }

    /// The text is made of Postern's own names and of numbers.
    async fn fetch(&self, statement: String) -> Result<Vec<PgRow>> {
        self.pool
            .fetch(sqlx::query(AssertSqlSafe(statement)).persistent(false))
            .await
    }
}
