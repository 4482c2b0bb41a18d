//! The tables whose rows come and go, and the segment of each that takes its new rows.

use std::borrow::Cow;

use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr};

/// 0 is the table itself.
pub type SegmentNumber = i64;

pub struct Table {
    pub name: &'static str,
    /// About what a row takes of the table, in SQL.
    pub row_bytes: &'static str,
    /// How much it may grow under an old snapshot before its new rows go elsewhere.
    pub segment_bytes: u64,
    /// It is read from its start again and again, so each dead row costs time as well.
    pub is_polled: bool,
}

const MESSAGE_BYTES: &str = "64 + pg_column_size(properties) + pg_column_size(body)";

const fn table(
    name: &'static str,
    row_bytes: &'static str,
    megabytes: u64,
    is_polled: bool,
) -> Table {
    Table {
        name,
        row_bytes,
        segment_bytes: megabytes << 20,
        is_polled,
    }
}

pub const TABLES: [Table; 10] = [
    table("messages", MESSAGE_BYTES, 32, false),
    table("body_parts", "56 + pg_column_size(bytes)", 32, false),
    table("delayed", MESSAGE_BYTES, 16, false),
    table("handoffs", MESSAGE_BYTES, 8, true),
    table("dead_letters", MESSAGE_BYTES, 8, true),
    table(
        "inbox",
        "96 + coalesce(pg_column_size(headers), 0) + pg_column_size(body)",
        8,
        true,
    ),
    table("queue_states", "88 + pg_column_size(positions)", 4, false),
    table("seen_keys", "68", 8, false),
    table("released_bodies", "60", 1, true),
    table("acks", "88", 2, true),
];

impl Table {
    pub fn segment(&self, number: SegmentNumber) -> String {
        match number {
            0 => format!("postern.{}", self.name),
            _ => format!("postern.{}_{number}", self.name),
        }
    }
}

/// In the order of [`TABLES`]. It may be out of date, since a row is found in whichever segment it is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Targets(pub [SegmentNumber; TABLES.len()]);

impl Targets {
    pub fn has_message_segment(self) -> bool {
        let [messages, ..] = self.0;
        messages != 0
    }

    /// Points a statement's inserts, and its deletes that say `ONLY`, at the segments. Each insert must list its columns.
    pub fn redirect(self, statement: impl Into<Cow<'static, str>>) -> SqlStr {
        let mut text = match statement.into() {
            Cow::Borrowed(text) if self == Self::default() => return SqlStr::from_static(text),
            text => text.into_owned(),
        };
        for (table, number) in TABLES.iter().zip(self.0).filter(|(_, number)| *number != 0) {
            let insert = |number| format!("INSERT INTO {} (", table.segment(number));
            let delete = |number| format!("DELETE FROM ONLY {} ", table.segment(number));
            text = text.replace(&insert(0), &insert(number));
            text = text.replace(&delete(0), &delete(number));
        }
        AssertSqlSafe(text).into_sql_str()
    }
}
