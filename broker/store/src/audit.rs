//! The audit trail.

use postern_protocol::Timestamp;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::database::Query;
use super::rows::unsigned;
use super::{Store, StoreError};

pub struct AuditRecord {
    pub at: Timestamp,
    pub action: String,
    pub user: String,
    pub vhost: String,
    pub object: String,
    pub detail: String,
    pub reason: String,
}

impl Store {
    pub async fn audit(&self, record: &AuditRecord) -> Result<(), StoreError> {
        let AuditRecord {
            at,
            action,
            user,
            vhost,
            object,
            detail,
            reason,
        } = record;
        let query = sqlx::query(
            "INSERT INTO postern.audit (at, action, actor, vhost, object, detail, reason) VALUES ($1, $2, $3, $4, $5, $6, $7)",
        );
        let texts = [user, vhost, object, detail, reason].map(String::as_bytes);
        self.pool
            .fetch(
                texts
                    .into_iter()
                    .fold(query.bind(at.0.cast_signed()).bind(action), Query::bind),
            )
            .await
            .map(drop)
    }

    /// The newest first, each with its id.
    pub async fn audit_trail(
        &self,
        before: u64,
        user: Option<&str>,
        action: Option<&str>,
        count: u32,
    ) -> Result<Vec<(u64, AuditRecord)>, StoreError> {
        let query = sqlx::query(
            "SELECT * FROM postern.audit
             WHERE id < $1 AND actor = coalesce($2, actor) AND starts_with(action, coalesce(postern.as_text($3), ''))
             ORDER BY id DESC LIMIT $4",
        );
        let query = query
            .bind(before.min(i64::MAX as u64) as i64)
            .bind(user.map(str::as_bytes))
            .bind(action.map(str::as_bytes));
        self.pool
            .fetch(query.bind(i64::from(count)))
            .await?
            .iter()
            .map(read_record)
            .collect()
    }
}

fn read_record(row: &PgRow) -> Result<(u64, AuditRecord), StoreError> {
    let text = |column| {
        row.try_get(column)
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    };
    let record = AuditRecord {
        at: Timestamp(unsigned(row, "at")?),
        action: row.try_get("action")?,
        user: text("actor")?,
        vhost: text("vhost")?,
        object: text("object")?,
        detail: text("detail")?,
        reason: text("reason")?,
    };
    Ok((unsigned(row, "id")?, record))
}
