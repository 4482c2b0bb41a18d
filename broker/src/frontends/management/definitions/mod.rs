//! Everything but the messages, in RabbitMQ's file format.

mod export;
mod import;
mod read;
mod warnings;

use std::collections::BTreeMap;

use postern_catalog::Queue;
use postern_protocol::{Dialect, Origin};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ClusterLimits;
use super::caller::{Administrator, InVhost};
use super::ok;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};
use std::sync::Arc;

/// The release whose API and file format these routes follow.
pub const RABBITMQ_VERSION: &str = "4.2.0";
const MAX_FILE_VALUES: usize = 4_000_000;
const MAX_FILE_BYTES: usize = 32 << 20;

pub fn routes() -> Vec<Route> {
    let importing = |route: Route| {
        route
            .answers::<Imported>(200, "Imported")
            .or(400, "The file is invalid, and nothing has changed")
            .patient()
    };
    vec![
        Route::get(
            "/api/definitions",
            "Export the definitions, with password hashes",
            export,
        )
        .like_rabbitmq(),
        importing(Route::post(
            "/api/definitions",
            "Import definitions",
            import,
        )),
        Route::get("/api/definitions/{vhost}", "Export one vhost's", export).like_rabbitmq(),
        importing(Route::post(
            "/api/definitions/{vhost}",
            "Import queues, exchanges, bindings, policies and rules into a vhost",
            import,
        )),
    ]
}

#[derive(Default, Serialize, JsonSchema)]
struct Imported {
    /// How many of each kind are now as the file says.
    imported: BTreeMap<&'static str, usize>,
    skipped: Vec<Skipped>,
}

/// Something that could not be honoured, whole or in part.
#[derive(Serialize, JsonSchema)]
struct Skipped {
    kind: String,
    name: String,
    reason: String,
}

/// What RabbitMQ's format cannot say of a queue, under the key `postern`.
#[derive(Serialize, Deserialize)]
struct Particulars {
    origin: Origin,
    delivery_limit: Option<u32>,
    dead_letter_queue: Option<String>,
    group_of: Option<String>,
}

impl Particulars {
    fn of(
        Queue {
            options, group_of, ..
        }: &Queue,
    ) -> Option<Self> {
        (options.origin.dialect != Dialect::Amqp || group_of.is_some()).then(|| Self {
            origin: options.origin.clone(),
            delivery_limit: options.delivery_limit,
            dead_letter_queue: options.dead_letter_queue.clone(),
            group_of: group_of.clone(),
        })
    }
}

async fn export(
    Administrator(caller): Administrator,
    Path(InVhost { vhost }): Path<InVhost>,
) -> Answer {
    match &vhost {
        Some(vhost) => caller.check_sees(vhost)?,
        None => {
            caller
                .auditor
                .record("definitions.export", "", "", "with password hashes")
                .await?
        }
    }
    let catalog = caller.cluster.catalog().clone();
    ok(export::file(&catalog, vhost))
}

async fn import(
    Administrator(caller): Administrator,
    limits: Arc<ClusterLimits>,
    Path(InVhost { vhost }): Path<InVhost>,
    Json(file): Json<Value, MAX_FILE_BYTES, MAX_FILE_VALUES>,
) -> Answer {
    vhost
        .as_ref()
        .map(|vhost| caller.check_sees(vhost))
        .transpose()?;
    let plan = read::plan(file, vhost.as_deref(), &caller.sessions.authenticator).await?;
    // It goes on to its end even if the client leaves.
    let importing = actix_rt::spawn(async move {
        import::carry_out(
            &caller,
            limits.quota,
            plan,
            vhost.as_deref().unwrap_or_default(),
        )
        .await
    });
    ok(importing
        .await
        .map_err(|_| ApiError::Unavailable("the import was cut short".into()))??)
}
