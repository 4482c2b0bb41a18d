//! Everything but the messages, in RabbitMQ's file format.

mod export;
mod read;
mod warnings;

use std::sync::Arc;

use serde_json::Value;

use super::caller::{Administrator, InVhost};
use super::members::ClusterLimits;
use crate::admin::{AdminError, Entry, Imported};
use crate::frontends::web::{Answer, Json, Route, ok};

const MAX_FILE_VALUES: usize = 4_000_000;
const MAX_FILE_BYTES: usize = 32 << 20;

pub fn routes() -> Vec<Route> {
    let importing = |route: Route| {
        route
            .answers::<Imported>(200, "Imported")
            .or(400, "The file is invalid, and nothing has changed")
            .patient()
    };
    let into_vhost = "Import queues, exchanges, bindings, policies and rules into a vhost";
    vec![
        Route::get("/api/definitions", export)
            .like_rabbitmq("Export the definitions, with password hashes"),
        importing(Route::post("/api/definitions", import)).summary("Import definitions"),
        Route::get("/api/definitions/{vhost}", export).like_rabbitmq("Export one vhost's"),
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
    Json(file): Json<Value, MAX_FILE_BYTES, MAX_FILE_VALUES>,
) -> Answer {
    if let Some(vhost) = &vhost {
        caller.check_sees(vhost)?;
    }
    let plan = read::plan(file, vhost.as_deref(), &caller.sessions.authenticator).await?;
    // It goes on to its end even if the client leaves.
    let importing = actix_rt::spawn(async move {
        let vhost = vhost.unwrap_or_default();
        plan.carry_out(&caller.cluster, limits.quota, &caller.auditor, &vhost)
            .await
    });
    ok(importing.await.map_err(|_| AdminError::ImportCutShort)??)
}
