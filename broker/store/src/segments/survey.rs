//! What the leader must know of the segments, and of the sessions that could be hurt by a change to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use sqlx::Row;

use super::snapshots::Pressure;
use crate::database::{DbPool, MARK_CLASS, SegmentNumber, TABLES, Targets};
use crate::error::Result;
use crate::rows::unsigned;

/// The transactions and standbys that have a snapshot. Postern's own lock their tables before they take theirs.
pub type Readers = BTreeSet<String>;

pub struct Survey {
    pub pressure: Pressure,
    pub targets: Targets,
    pub readers: Readers,
    /// Whether logical replication sends any of the tables.
    pub is_published: bool,
    /// In the order of `TABLES`, each with itself as segment 0.
    pub tables: [BTreeMap<SegmentNumber, Measures>; TABLES.len()],
}

#[derive(Clone, Copy, Default)]
pub struct Measures {
    pub pages: u64,
    /// Without its indexes, and with them.
    pub table_bytes: u64,
    pub bytes: u64,
    /// By the server's statistics, which are a moment behind.
    pub inserted: u64,
    pub deleted: u64,
    /// By a session that is not Postern's.
    pub is_locked: bool,
}

/// The locks in this database of all sessions but Postern's, as a query.
pub fn foreign_locks() -> String {
    format!(
        "WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
         SELECT * FROM locks
         WHERE coalesce(database = (SELECT oid FROM pg_database WHERE datname = current_database()), true)
           AND (pid IN (SELECT pid FROM locks WHERE locktype = 'advisory' AND classid = {MARK_CLASS} AND objsubid = 2))
               IS NOT TRUE"
    )
}

static QUERY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH foreign_locks AS MATERIALIZED ({}),
         tables AS (SELECT ('postern.' || name)::regclass::oid AS id, name, position
                    FROM unnest($1::text[]) WITH ORDINALITY AS names (name, position)),
         segments AS (
             SELECT position, 0 AS number, id FROM tables
             UNION ALL
             SELECT position, substr(relname, length(name) + 2)::int8, inhrelid
             FROM tables JOIN pg_inherits ON inhparent = id JOIN pg_class ON oid = inhrelid
             WHERE relnamespace = 'postern'::regnamespace AND relname ~ ('^' || name || '_[1-9][0-9]?$'))
         SELECT position, number, pg_relation_size(id) / current_setting('block_size')::int8 AS pages,
                pg_table_size(id) AS table_bytes, pg_total_relation_size(id) AS bytes,
                pg_stat_get_tuples_inserted(id) AS inserted, pg_stat_get_tuples_deleted(id) AS deleted,
                EXISTS (SELECT FROM foreign_locks WHERE relation = id) AS is_locked,
                EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = 'postern') AS is_published,
                CASE WHEN position = 1 AND number = 0 THEN ARRAY(
                    SELECT pid || ' ' || virtualxid FROM foreign_locks
                    WHERE virtualxid = virtualtransaction
                      AND pid IN (SELECT pid FROM pg_stat_activity
                                  WHERE datname = current_database() AND backend_xmin IS NOT NULL
                                  EXCEPT SELECT pid FROM pg_stat_progress_vacuum)
                    UNION SELECT backend_xmin::text FROM pg_stat_activity WHERE datid IS NULL AND backend_xmin IS NOT NULL
                    UNION SELECT xmin::text FROM pg_replication_slots WHERE xmin IS NOT NULL) END AS readers
         FROM segments",
        foreign_locks()
    )
});

impl Survey {
    pub async fn take(pool: &DbPool, targets: Targets, pressure: Pressure) -> Result<Self> {
        let mut survey = Self {
            pressure,
            targets,
            readers: Readers::new(),
            is_published: false,
            tables: Default::default(),
        };
        let query = sqlx::query(QUERY.as_str()).bind(TABLES.map(|table| table.name));
        for row in pool.fetch(query).await? {
            let readers: Option<Vec<String>> = row.try_get("readers")?;
            survey.readers.extend(readers.into_iter().flatten());
            survey.is_published = row.try_get("is_published")?;
            let measures = Measures {
                pages: unsigned(&row, "pages")?,
                table_bytes: unsigned(&row, "table_bytes")?,
                bytes: unsigned(&row, "bytes")?,
                inserted: unsigned(&row, "inserted")?,
                deleted: unsigned(&row, "deleted")?,
                is_locked: row.try_get("is_locked")?,
            };
            let index = unsigned(&row, "position")? as usize - 1;
            survey.tables[index].insert(row.try_get("number")?, measures);
        }
        Ok(survey)
    }

    pub fn bytes(&self) -> u64 {
        self.tables
            .iter()
            .flat_map(BTreeMap::values)
            .map(|each| each.bytes)
            .sum()
    }
}
