//! Examines a database before Postern is installed in it, or upgraded. It creates nothing and changes no setting.

mod finding;
mod judgements;
mod survey;
mod trials;

use std::time::Duration;

use postern_catalog::Release;
use sqlx::{Connection, PgConnection, Row, raw_sql};

use self::finding::Check;
pub use self::finding::{Finding, Severity};
use self::survey::Survey;
use crate::database::{STALL_LIMIT, log_in, within};
use crate::error::{Result, StoreError};
use crate::hazards::Hazards;
use crate::rows::cluster_level;
use crate::servers::Server;

const CONNECTION: Check = Check("connection");
const VERSION: Check = Check("version");

pub struct Examination<'a> {
    pub url: &'a str,
    pub deadline: Duration,
    /// For all nodes together.
    pub needed_sessions: i64,
    pub allows_publication: bool,
    pub release: Release,
}

impl Examination<'_> {
    pub async fn run(&self) -> Result<Vec<Finding>> {
        let servers = Server::all_in(self.url)?;
        let mut findings = Vec::new();
        if let Some((server, mut connection)) = self.find_primary(&servers, &mut findings).await {
            findings.extend(self.examine(server, &mut connection).await?);
            _ = within(STALL_LIMIT, connection.close()).await;
        }
        Ok(findings)
    }

    /// Tries every server, since a standby that refuses the login would fail Postern at the first failover.
    async fn find_primary<'s>(
        &self,
        servers: &'s [Server],
        findings: &mut Vec<Finding>,
    ) -> Option<(&'s Server, PgConnection)> {
        let (mut primary, mut primary_started_at) = (None, String::new());
        let mut failures = Vec::new();
        for server in servers {
            match self.connect(server).await {
                Ok((connection, Some(started_at))) if primary.is_none() => {
                    findings.push(CONNECTION.ok(format!("{server} is the primary.")));
                    primary = Some((server, connection));
                    primary_started_at = started_at;
                }
                Ok((connection, started_at)) => {
                    findings.push(match started_at {
                        None => CONNECTION.ok(format!("{server} is a standby, or is read-only.")),
                        Some(time) if time == primary_started_at => {
                            CONNECTION.ok(format!("{server} is the same primary."))
                        }
                        Some(_) => CONNECTION.problem(
                            format!("{server} accepts writes too."),
                            "List only one primary and its standbys in database_url.",
                        ),
                    });
                    _ = within(STALL_LIMIT, connection.close()).await;
                }
                Err(StoreError::TooOld(version)) => findings.push(VERSION.problem(
                    format!("{server} runs PostgreSQL {version}."),
                    "Upgrade the server to PostgreSQL 14 or later.",
                )),
                Err(StoreError::Unreachable(cause) | StoreError::LoginRefused(cause)) => {
                    failures.push(cause)
                }
                Err(error) => failures.push(format!("{server} failed ({error})")),
            }
        }
        let advice = "Check that PostgreSQL is running, and check the host, port, database, user, password and sslmode in database_url.";
        findings.extend(failures.into_iter().map(|cause| match primary {
            Some(_) => CONNECTION.warning(cause + ".", advice),
            None => CONNECTION.problem(cause + ".", advice),
        }));
        if primary.is_none() && findings.iter().all(|each| each.severity == Severity::Ok) {
            findings.push(CONNECTION.problem(
                "No server in database_url accepts writes.",
                "Add the primary to database_url, or turn default_transaction_read_only off for Postern's role.",
            ));
        }
        primary
    }

    /// Also returns when the server started, if it takes writes.
    async fn connect(&self, server: &Server) -> Result<(PgConnection, Option<String>)> {
        let mut connection = log_in(server, self.deadline).await?;
        let asking = raw_sql(
            "SELECT CASE current_setting('transaction_read_only') WHEN 'off' THEN pg_postmaster_start_time()::text END",
        );
        let row = within(self.deadline, asking.fetch_one(&mut connection)).await?;
        Ok((connection, row.try_get(0)?))
    }

    async fn examine(
        &self,
        server: &Server,
        connection: &mut PgConnection,
    ) -> Result<Vec<Finding>> {
        let survey = within(self.deadline, Survey::read(connection)).await?;
        let hazards = within(self.deadline, Hazards::find_on(connection)).await?;
        let protection = within(self.deadline, async { Ok(server.protection().await) }).await?;
        let privileges = judgements::privileges(&survey);
        let may_read_level = survey.has_levels && privileges.severity == Severity::Ok;
        let mut findings = vec![
            VERSION.ok(format!("The server runs PostgreSQL {}.", survey.version)),
            privileges,
        ];
        if may_read_level {
            findings.extend(self.cluster_level(connection).await?);
        }

        let pooler = trials::pooler(server, connection).await;
        let has_own_session = pooler.severity == Severity::Ok;
        let mut sessions = judgements::free_sessions(&survey, self.needed_sessions);
        // Running nodes must not find their sessions taken.
        if has_own_session
            && sessions.severity == Severity::Ok
            && survey.sessions_of_nodes == 0
            && let Err(shortage) = trials::open_all_sessions(server, self.needed_sessions).await
        {
            sessions = shortage;
        }
        // In a shared session, a commit that hangs could not be told from another client's.
        let would_hang = survey.wants_standby && survey.replication_connections == 0;
        let timed = match has_own_session && !would_hang {
            true => Some(trials::time_commits(server, connection).await),
            false => None,
        };
        findings.extend([
            sessions,
            pooler,
            judgements::standby(&survey, matches!(timed, Some(Ok(_)))),
            judgements::fsync(&hazards),
            judgements::publications(&hazards, self.allows_publication),
            judgements::logging(&hazards),
            judgements::tls(protection, server.is_local()),
        ]);
        findings.extend(timed.map(trials::commit_latency));
        Ok(findings)
    }

    async fn cluster_level(&self, connection: &mut PgConnection) -> Result<Option<Finding>> {
        let check = Check("cluster level");
        let reading = raw_sql("SELECT level FROM postern.cluster_level").fetch_all(connection);
        let level = within(self.deadline, reading)
            .await?
            .first()
            .map(cluster_level)
            .transpose()?;
        Ok(level.map(|level| match self.release.check(level) {
            Ok(()) => check.ok(format!(
                "The cluster is at level {level}, which this version supports."
            )),
            Err(unsupported) => check.problem(
                format!("This version cannot start: {unsupported}."),
                "See the manual's page on upgrading.",
            ),
        }))
    }
}
