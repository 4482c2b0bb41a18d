//! The audit trail: who did what through the management API.

use std::sync::Arc;

use async_trait::async_trait;
use postern_protocol::Timestamp;
use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::database::{DbPool, with_numbers};
use crate::error::Result;
use crate::rows::unsigned;

pub struct AuditRecord {
    pub at: Timestamp,
    pub action: String,
    pub user: String,
    pub vhost: String,
    pub object: String,
    pub detail: String,
    pub reason: String,
}

#[async_trait]
pub trait AuditLog: Send + Sync {
    async fn audit(&self, record: &AuditRecord) -> Result<()>;

    /// The newest first, each with its id.
    async fn audit_trail(
        &self,
        before: u64,
        user: Option<&str>,
        action: Option<&str>,
        count: u32,
    ) -> Result<Vec<(u64, AuditRecord)>>;
}

pub struct PgAuditLog(pub Arc<DbPool>);

#[async_trait]
impl AuditLog for PgAuditLog {
    async fn audit(&self, record: &AuditRecord) -> Result<()> {
        let sql = "INSERT INTO postern.audit (at, action, actor, vhost, object, detail, reason) VALUES ($1, $2, $3, $4, $5, $6, $7)";
        let query = with_numbers(sql, [record.at.0])
            .bind(&record.action)
            .bind(record.user.as_bytes())
            .bind(record.vhost.as_bytes())
            .bind(record.object.as_bytes())
            .bind(record.detail.as_bytes())
            .bind(record.reason.as_bytes());
        self.0.fetch(query).await.map(drop)
    }

    async fn audit_trail(
        &self,
        before: u64,
        user: Option<&str>,
        action: Option<&str>,
        count: u32,
    ) -> Result<Vec<(u64, AuditRecord)>> {
        let sql = "SELECT * FROM postern.audit
             WHERE id < $1 AND actor = coalesce($2, actor) AND starts_with(action, coalesce(postern.as_text($3), ''))
             ORDER BY id DESC LIMIT $4";
        let query = with_numbers(sql, [before.min(i64::MAX as u64)])
            .bind(user.map(str::as_bytes))
            .bind(action.map(str::as_bytes));
        self.0.all(query.bind(i64::from(count)), read_record).await
    }
}

fn read_record(row: &PgRow) -> Result<(u64, AuditRecord)> {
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
    Ok((unsigned(row, "id")?, record))
}
