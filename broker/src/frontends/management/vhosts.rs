//! Lists, creates, describes and deletes vhosts.

use std::sync::Arc;

use postern_catalog::{Command, Outcome, Subject, VhostChange, VhostSettings};
use postern_protocol::{MAX_ARGUMENT_BYTES, QueueKind};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{add_fields, no_content, node_name, put_answer};
use super::caller::{Administrator, Caller, InVhost, Manager};
use super::conditions::{Details, with_etag};
use super::input::{Tags, new_name};
use super::listing::Listing;
use super::queues::{figures_by_vhost, levels_in_json, stats_with_unroutable};
use crate::admin::{ClusterStats, Entry, Fault};
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route};

pub const NO_TRACING: &str = "Postern has no message tracing";

pub fn routes() -> Vec<Route> {
    const PROTECTION: &str = "/api/vhosts/{name}/deletion/protection";
    vec![
        Route::get("/api/vhosts", list).like_rabbitmq("List the caller's vhosts"),
        Route::get("/api/vhosts/{name}", get).like_rabbitmq("Get one vhost"),
        Route::put("/api/vhosts/{name}", put)
            .creates("Create or update a vhost; the caller gets full permissions in a new one")
            .conditional(),
        Route::post(
            PROTECTION,
            async |caller: Administrator, Path(name): Path<String>| {
                protect(&caller, name, true).await
            },
        )
        .summary("Protect a vhost from deletion")
        .or(204, "Done"),
        Route::delete(
            PROTECTION,
            async |caller: Administrator, Path(name): Path<String>| {
                protect(&caller, name, false).await
            },
        )
        .summary("Remove a vhost's protection from deletion")
        .or(204, "Done"),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VhostSpec {
    description: Option<String>,
    tags: Option<Tags>,
    /// `classic`, `quorum` or `stream`.
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
    protected_from_deletion: Option<bool>,
    /// Only false.
    pub tracing: bool,
    /// May hold the same fields, as in a definitions file.
    #[schemars(with = "Option<Value>")]
    metadata: Option<Box<VhostSpec>>,
}

impl VhostSpec {
    pub fn change(self) -> Result<VhostChange, Fault> {
        let nested = self.metadata.unwrap_or_default();
        let description = self.description.or(nested.description).unwrap_or_default();
        if description.len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Invalid(format!(
                "the description must take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        }
        let stated = |kind: Option<String>| {
            kind.map(|kind| kind.trim().to_ascii_lowercase())
                .filter(|kind| !["", "undefined"].contains(&kind.as_str()))
        };
        let default_queue_type =
            stated(self.default_queue_type).or(stated(nested.default_queue_type));
        if default_queue_type
            .as_ref()
            .is_some_and(|name| !QueueKind::ALL.iter().any(|kind| kind.name() == name))
        {
            return Err(Fault::invalid(
                "default_queue_type must be classic, quorum or stream",
            ));
        }
        Ok(VhostChange {
            description: Some(description),
            tags: Some(
                self.tags
                    .or(nested.tags)
                    .map(Tags::clean)
                    .transpose()?
                    .unwrap_or_default(),
            ),
            default_queue_type: Some(
                default_queue_type.unwrap_or_else(|| QueueKind::Classic.name().into()),
            ),
            is_protected: self
                .protected_from_deletion
                .or(nested.protected_from_deletion),
        })
    }
}

pub fn definition(name: &str, settings: &VhostSettings) -> Value {
    let kind = settings
        .default_queue_type
        .as_deref()
        .unwrap_or(QueueKind::Classic.name());
    let mut metadata = json!({ "description": settings.description, "tags": settings.tags, "default_queue_type": kind });
    if settings.is_protected {
        metadata["protected_from_deletion"] = true.into();
    }
    let mut shown = metadata.clone();
    add_fields(&mut shown, json!({ "name": name, "metadata": metadata }));
    shown
}

async fn shown(
    caller: &Caller,
    stats: &ClusterStats,
    vhost: Option<String>,
    details: Details,
) -> Result<Vec<Value>, ApiError> {
    let names = caller.vhosts(InVhost { vhost })?;
    let reports = stats.ask_all(Question::Queues).await;
    let catalog = caller.cluster.catalog();
    let figures = figures_by_vhost(&catalog, &reports);
    let state = |id| {
        if catalog.is_up(id) {
            "running"
        } else {
            "nodedown"
        }
    };
    let cluster_state: serde_json::Map<_, _> = catalog
        .nodes()
        .keys()
        .map(|id| (node_name(*id), state(*id).into()))
        .collect();
    let show = |name: &String| {
        let settings = &catalog.vhost(name).ok()?.settings;
        let figures = figures.get(name.as_str()).copied().unwrap_or_default();
        let mut shown = definition(name, settings);
        add_fields(&mut shown, levels_in_json(&figures));
        add_fields(
            &mut shown,
            json!({
                "tracing": false, "protected_from_deletion": settings.is_protected, "cluster_state": cluster_state,
                "message_stats": stats_with_unroutable(&figures, &reports, std::slice::from_ref(name)),
            }),
        );
        Some(details.add_to(shown, &catalog, Subject::Vhost(name), Value::default))
    };
    Ok(names.iter().filter_map(show).collect())
}

async fn list(
    caller: Manager,
    stats: Arc<ClusterStats>,
    Query(listing): Query<Listing>,
    Query(details): Query<Details>,
) -> Answer {
    listing.of_rendered(shown(&caller, &stats, None, details).await?)
}

async fn get(
    caller: Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
    Query(details): Query<Details>,
) -> Answer {
    let found = shown(&caller, &stats, Some(name.clone()), details)
        .await?
        .pop();
    let found = found.ok_or_else(|| ApiError::no_such("vhost", &name))?;
    with_etag(found, &caller.cluster.catalog(), Subject::Vhost(&name))
}

async fn put(
    caller: Administrator,
    Path(name): Path<String>,
    Json(spec): Json<VhostSpec>,
) -> Answer {
    if spec.tracing {
        return Err(ApiError::bad(NO_TRACING));
    }
    put_answer(change(&caller, new_name(&name)?, spec.change()?, "").await?)
}

async fn protect(caller: &Caller, name: String, is_protected: bool) -> Answer {
    caller.check_sees(&name)?;
    let detail = format!("protected from deletion: {is_protected}");
    let protection = VhostChange {
        is_protected: Some(is_protected),
        ..VhostChange::default()
    };
    change(caller, name, protection, &detail)
        .await
        .and(no_content())
}

async fn change(
    caller: &Caller,
    name: String,
    change: VhostChange,
    detail: &str,
) -> Result<Outcome, ApiError> {
    let creator = caller.login.user_id().map(|_| caller.login.name.clone());
    let entry = Entry::new("vhost.put", &name, &name).with(detail);
    caller
        .change(
            entry,
            Command::PutVhost {
                name: name.clone(),
                creator,
                change,
            },
        )
        .await
}
