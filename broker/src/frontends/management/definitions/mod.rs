//! Everything but the messages, in RabbitMQ's file format.

mod exact_arguments;
mod export;
mod read;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use postern_catalog::Quota;
use postern_cluster::Cluster;
use postern_protocol::lenient;
use tokio::time::sleep;

use super::caller::{Administrator, InVhost};
use super::input::DryRun;
use super::members::ClusterLimits;
use crate::admin::{AdminError, AuditTrail, Auditor, Entry, Imported, Plan};
use crate::frontends::web::{Answer, ApiError, Query, Route, Upload, conclude, ok};
use crate::session::Sessions;
use crate::session::auth::Login;

pub const MAX_DEFINITIONS_BYTES: usize = 32 << 20;
const MAX_FILE_VALUES: usize = 4_000_000;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub fn routes() -> Vec<Route> {
    let importing = |route: Route| {
        route
            .answers::<Imported>(200, "Imported")
            .or(400, "The file is invalid, and nothing has changed")
            .patient()
    };
    let into_vhost = "Import definitions into one vhost";
    vec![
        Route::get("/api/definitions", export)
            .like_rabbitmq("Export the definitions, with password hashes"),
        importing(Route::post("/api/definitions", import)).summary("Import definitions"),
        Route::get("/api/all-configuration", export)
            .like_rabbitmq("Export the definitions (the older name of /api/definitions)"),
        importing(Route::post("/api/all-configuration", import))
            .summary("Import definitions (the older name of /api/definitions)"),
        Route::get("/api/definitions/{vhost}", export)
            .like_rabbitmq("Export one vhost's definitions"),
        importing(Route::post("/api/definitions/{vhost}", import)).summary(into_vhost),
    ]
}

async fn export(caller: Administrator, InVhost { vhost }: InVhost) -> Answer {
    if let Some(vhost) = &vhost {
        caller.check_sees(vhost)?;
    } else {
        let entry = Entry::new("definitions.export", "", "").with("with password hashes");
        caller.auditor.record(entry).await?;
    }
    let catalog = caller.cluster.catalog().clone();
    ok(export::file(&catalog, vhost))
}

async fn import(
    caller: Administrator,
    limits: Arc<ClusterLimits>,
    InVhost { vhost }: InVhost,
    Query(mode): Query<DryRun>,
    Upload(file): Upload<MAX_DEFINITIONS_BYTES>,
) -> Answer {
    if let Some(vhost) = &vhost {
        caller.check_sees(vhost)?;
    }
    let plan = plan(&file, vhost.as_deref(), &caller.sessions).await?;
    drop(file);
    if mode.dry_run {
        return ok(plan
            .rehearse(&caller.cluster, limits.quota)
            .await?
            .report("This would import"));
    }
    // It goes on to its end even if the client leaves.
    let importing = actix_rt::spawn(async move {
        let vhost = vhost.unwrap_or_default();
        carry_out(plan, &caller.cluster, limits.quota, &caller.auditor, &vhost).await
    });
    ok(importing.await.map_err(|_| AdminError::ImportCutShort)??)
}

/// Waits while the cluster or its database is away, and fails only if the file is invalid.
pub async fn import_at_start(
    file: &[u8],
    sessions: &Sessions,
    trail: Arc<AuditTrail>,
    quota: Quota,
) -> Result<Imported, ApiError> {
    let auditor = Auditor::new(trail, Login::operator().name, "load_definitions".into());
    loop {
        sessions.cluster.leased().await;
        let plan = plan(file, None, sessions).await?;
        match carry_out(plan, &sessions.cluster, quota, &auditor, "").await {
            Err(ApiError::Unavailable(cause)) => {
                tracing::warn!(cause, "cannot load the definitions yet")
            }
            outcome => return outcome,
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn carry_out(
    plan: Plan,
    cluster: &Cluster,
    quota: Quota,
    auditor: &Auditor,
    vhost: &str,
) -> Result<Imported, ApiError> {
    let imported = plan
        .carry_out(cluster, quota, auditor, vhost)
        .await
        .map_err(ApiError::from);
    conclude(auditor, imported.as_ref().err()).await;
    imported
}

async fn plan(file: &[u8], into: Option<&str>, sessions: &Sessions) -> Result<Plan, ApiError> {
    let json = if file.is_empty() { b"{}" } else { file };
    read::plan(
        lenient::from_large_json(json, MAX_FILE_VALUES)?,
        into,
        sessions,
    )
    .await
}
