//! The audit trail: who did what, and how it ended.

use std::sync::Arc;

use async_trait::async_trait;
use postern_protocol::Timestamp;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, with_numbers};
use crate::error::Result;
use crate::rows::{signed, unsigned};

pub struct AuditRecord {
    pub at: Timestamp,
    pub action: String,
    pub user: String,
    pub vhost: String,
    pub object: String,
    pub detail: String,
    pub reason: String,
}

#[derive(Clone)]
pub struct AuditOutcome {
    pub name: String,
    /// Of the messages that the action concerned.
    pub count: Option<u64>,
    pub error: String,
}

/// All that is given must match.
#[derive(Default)]
pub struct AuditFilter {
    /// Only lower ids.
    pub before: Option<u64>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub user: Option<String>,
    pub vhost: Option<String>,
    pub outcome: Option<String>,
    /// The start of one.
    pub action: Option<String>,
    /// These three are parts of a text, in any case of ASCII's letters. The last may be in any field.
    pub object: Option<String>,
    pub reason: Option<String>,
    pub anywhere: Option<String>,
}

type Found = (u64, AuditRecord, AuditOutcome);

#[async_trait]
pub trait AuditLog: Send + Sync {
    /// Returns the record's id.
    async fn audit(&self, record: &AuditRecord) -> Result<u64>;

    /// A record that has an outcome keeps it.
    async fn conclude(&self, ids: &[u64], outcome: &AuditOutcome) -> Result<()>;

    /// The newest first, each with its id.
    async fn audit_trail(&self, filter: &AuditFilter, count: u32) -> Result<Vec<Found>>;

    /// Deletes some of the records from before this time. Returns whether there were any.
    async fn forget_audit(&self, before: Timestamp) -> Result<bool>;
}

/// Names are bytes, since the database's encoding may not hold them. Escaped, they are ASCII in every encoding.
macro_rules! contains {
    ($whole:literal, $part:literal) => {
        concat!(
            " AND (",
            $part,
            "::bytea IS NULL OR position(",
            $part,
            " IN decode(lower(encode(",
            $whole,
            ", 'escape') COLLATE \"C\"), 'escape')) > 0)"
        )
    };
}

pub struct PgAuditLog(pub Arc<DbPool>);

#[async_trait]
impl AuditLog for PgAuditLog {
    async fn audit(&self, record: &AuditRecord) -> Result<u64> {
        let sql = "INSERT INTO postern.audit (at, action, actor, vhost, object, detail, reason)
                   VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id";
        let query = with_numbers(sql, [record.at.0])
            .bind(&record.action)
            .bind(record.user.as_bytes())
            .bind(record.vhost.as_bytes())
            .bind(record.object.as_bytes())
            .bind(record.detail.as_bytes())
            .bind(record.reason.as_bytes());
        unsigned(&self.0.fetch_one(query).await?, "id")
    }

    async fn conclude(&self, ids: &[u64], outcome: &AuditOutcome) -> Result<()> {
        let sql = "UPDATE postern.audit SET outcome = $2, count = $3, error = $4 WHERE id = ANY ($1) AND outcome IS NULL";
        let query = sqlx::query(sql)
            .bind(signed(ids.iter().copied()))
            .bind(&outcome.name)
            .bind(outcome.count.map(u64::cast_signed))
            .bind(outcome.error.as_bytes());
        self.0.fetch(query).await.map(drop)
    }

    async fn audit_trail(&self, filter: &AuditFilter, count: u32) -> Result<Vec<Found>> {
        let sql = concat!(
            "SELECT id, at, action, actor, vhost, object, detail, reason,
                    coalesce(outcome, 'unknown') AS outcome, count, coalesce(error, '') AS error
             FROM postern.audit WHERE id < $1 AND at >= $2 AND at < $3
               AND actor = coalesce($5, actor) AND vhost = coalesce($6, vhost)
               AND ($7::bytea IS NULL OR coalesce(outcome, 'unknown') = encode($7, 'escape'))
               AND starts_with(action, coalesce(encode($8, 'escape'), ''))",
            contains!("object", "$9"),
            contains!("reason", "$10"),
            contains!(
                "actor || ' ' || decode(action, 'escape') || ' ' || vhost || ' ' || object || ' ' || detail || ' ' || reason",
                "$11"
            ),
            " ORDER BY id DESC LIMIT $4"
        );
        let up_to = |number: Option<u64>| number.unwrap_or(u64::MAX).min(i64::MAX as u64);
        let since = filter.since.unwrap_or_default().0;
        let until = up_to(filter.until.map(|time| time.0));
        let mut query = with_numbers(sql, [up_to(filter.before), since, until, count.into()]);
        for exact in [&filter.user, &filter.vhost, &filter.outcome, &filter.action] {
            query = query.bind(exact.as_deref().map(str::as_bytes));
        }
        for part in [&filter.object, &filter.reason, &filter.anywhere] {
            query = query.bind(
                part.as_ref()
                    .map(|part| part.as_bytes().to_ascii_lowercase()),
            );
        }
        self.0.all(query, read_record).await
    }

    async fn forget_audit(&self, before: Timestamp) -> Result<bool> {
        let sql = "DELETE FROM postern.audit
                   WHERE id = ANY (ARRAY(SELECT id FROM postern.audit WHERE at < $1 ORDER BY at LIMIT 2000)) RETURNING 1";
        Ok(!self
            .0
            .fetch(with_numbers(sql, [before.0]))
            .await?
            .is_empty())
    }
}

fn read_record(row: &PgRow) -> Result<Found> {
    let text = |column| row.try_get(column).map(String::from_utf8_lossy);
    let record = AuditRecord {
        at: Timestamp(unsigned(row, "at")?),
        action: row.try_get("action")?,
        user: text("actor")?.into(),
        vhost: text("vhost")?.into(),
        object: text("object")?.into(),
        detail: text("detail")?.into(),
        reason: text("reason")?.into(),
    };
    let outcome = AuditOutcome {
        name: row.try_get("outcome")?,
        count: row
            .try_get::<Option<i64>, _>("count")?
            .map(i64::cast_unsigned),
        error: text("error")?.into(),
    };
    Ok((unsigned(row, "id")?, record, outcome))
}
