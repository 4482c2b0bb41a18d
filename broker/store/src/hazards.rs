//! What a node looks for in its database before it creates anything there.

use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use crate::database::DbPool;
use crate::error::{Result, StoreError};

pub struct Hazards {
    pub is_installed: bool,
    pub syncs: bool,
    /// Those that are `FOR ALL TABLES`, if there is any.
    pub publications: Option<String>,
    /// The setting by which the server would log the parameters of statements, which hold the bodies.
    pub logging_setting: Option<String>,
    /// Quoted for SQL.
    pub role: String,
}

const QUERY: &str = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'postern' AND tablename = 'cluster') AS is_installed,
           current_setting('fsync')::bool AS syncs,
           (SELECT string_agg(quote_ident(pubname), ', ' ORDER BY pubname) FROM pg_publication
            WHERE puballtables) AS publications,
           CASE WHEN current_setting('log_parameter_max_length') = '0' THEN NULL
                WHEN current_setting('log_min_duration_statement') <> '-1' THEN 'log_min_duration_statement'
                WHEN current_setting('log_min_duration_sample') <> '-1' THEN 'log_min_duration_sample'
                WHEN current_setting('log_statement') IN ('mod', 'all') THEN 'log_statement'
                WHEN current_setting('log_transaction_sample_rate') <> '0' THEN 'log_transaction_sample_rate'
           END AS logging_setting,
           quote_ident(session_user) AS role";

impl Hazards {
    pub async fn find(pool: &DbPool) -> Result<Self> {
        Ok(Self::read(&pool.fetch_one(sqlx::query(QUERY)).await?)?)
    }

    /// Prepares nothing, so the session may be a shared one.
    pub async fn find_on(connection: &mut PgConnection) -> sqlx::Result<Self> {
        Self::read(&sqlx::raw_sql(QUERY).fetch_one(connection).await?)
    }

    fn read(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            is_installed: row.try_get("is_installed")?,
            syncs: row.try_get("syncs")?,
            publications: row.try_get("publications")?,
            logging_setting: row.try_get("logging_setting")?,
            role: row.try_get("role")?,
        })
    }

    /// Refuses only what has done no harm yet.
    pub fn refuse(&self, allows_publication: bool) -> Result<()> {
        match &self.publications {
            Some(names) if !self.is_installed && !allows_publication => {
                Err(StoreError::Published(names.clone()))
            }
            _ => Ok(()),
        }
    }

    pub fn warn(&self) {
        if !self.syncs {
            tracing::warn!(
                "the database runs with fsync off, so a crash of its machine can lose confirmed messages"
            );
        }
        if let Some(publication) = &self.publications {
            tracing::warn!(
                publication,
                "a publication FOR ALL TABLES includes Postern's: it sends every message to its subscribers, and \
                 stops every subscriber that does not have those tables. Replace it with a publication that lists its tables"
            );
        }
        if let Some(setting) = &self.logging_setting {
            tracing::warn!(
                "with {setting}, PostgreSQL writes message bodies into its log. To keep them out, have a superuser \
                 run ALTER ROLE {} SET log_parameter_max_length = 0, and restart the nodes",
                self.role
            );
        }
    }
}
