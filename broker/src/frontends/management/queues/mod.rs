mod shown;

use std::collections::HashMap;

use postern_catalog::PlacedQueue;
use postern_protocol::{QueueArguments, QueueOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use shown::{figures_in, levels_in_json, stats_in_json};

use super::caller::{Caller, InVhost, Manager, Named};
use super::input::{Arguments, Fault, check_object_name, yes};
use super::listing::Listing;
use super::{connections, created_if, no_content, ok};
use crate::admin::{Browser, Masks, MessageTools};
use crate::admin::{ClusterStats, Report, Sample};
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route};
use crate::session::auth::Access;
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues", "List the queues", list).like_rabbitmq(),
        Route::get("/api/queues/{vhost}", "List a vhost's queues", list).like_rabbitmq(),
        Route::get(
            "/api/queues/{vhost}/{name}",
            "One queue, with its consumers and the caller's rights",
            get,
        )
        .like_rabbitmq(),
        Route::put("/api/queues/{vhost}/{name}", "Declare a queue", put).creates(),
        Route::delete(
            "/api/queues/{vhost}/{name}",
            "Delete a queue with its messages",
            delete,
        )
        .removes(),
        Route::delete(
            "/api/queues/{vhost}/{name}/contents",
            "Remove the ready and delayed messages",
            purge,
        )
        .removes(),
        Route::get(
            "/api/queues/{vhost}/{name}/history",
            "Its depth and rates, every 5 s for 10 minutes",
            history,
        )
        .answers::<Vec<Sample>>(200, "The oldest first"),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct QueueSpec {
    #[serde(default = "yes")]
    durable: bool,
    #[serde(default)]
    auto_delete: bool,
    #[serde(default)]
    arguments: Arguments,
    /// The same as `x-queue-type`.
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl QueueSpec {
    pub fn options(self, name: &str) -> Result<QueueOptions, Fault> {
        check_object_name(name)?;
        let mut arguments = self.arguments.0;
        if let Some(kind) = self.kind.filter(|_| {
            !arguments
                .keys()
                .any(|name| name.eq_ignore_ascii_case("x-queue-type"))
        }) {
            arguments.insert("x-queue-type".into(), kind.as_str().into());
        }
        QueueOptions::of_amqp(
            self.durable,
            false,
            self.auto_delete,
            QueueArguments::tidied(arguments, ""),
        )
        .map_err(|error| {
            let is_plugins = error.name == "x-queue-type" && error.rule.starts_with("one of");
            if is_plugins {
                Fault::Unsupported(error.to_string())
            } else {
                Fault::invalid(error)
            }
        })
    }
}

#[derive(Deserialize, JsonSchema)]
struct OfType {
    /// `classic`, `quorum` or `stream`.
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Conditions {
    if_empty: bool,
    pub if_unused: bool,
}

async fn list(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(place): Path<InVhost>,
    Query(listing): Query<Listing>,
    Query(OfType { kind }): Query<OfType>,
) -> Answer {
    let (vhosts, reports) = (caller.vhosts(place)?, stats.ask_all(Question::Queues).await);
    let by_owner = |Report {
                        summary, queues, ..
                    }| {
        queues
            .into_iter()
            .map(move |(id, figures)| ((summary.node, id), figures))
    };
    let figures: HashMap<_, _> = reports.into_iter().flat_map(by_owner).collect();
    let mut queues: Vec<_> = {
        let catalog = caller.cluster.catalog();
        let ids = vhosts
            .iter()
            .filter_map(|name| catalog.vhosts().get(name))
            .flat_map(|vhost| vhost.queues.values());
        ids.filter_map(|id| catalog.queue(*id)).cloned().collect()
    };
    queues.retain(|placed| {
        kind.as_ref()
            .is_none_or(|kind| placed.queue.options.parsed_arguments().kind.name() == kind)
    });
    let render = |placed: &PlacedQueue| {
        shown::queue(
            &caller.cluster.catalog(),
            placed,
            figures.get(&(placed.owner, placed.queue.id)),
            caller.sessions.clock.now(),
        )
    };
    listing.answer(queues, |placed| placed.queue.name.clone(), render)
}

async fn ask_owner(
    caller: &Caller,
    stats: &ClusterStats,
    named: &Named,
) -> Result<Option<Report>, ApiError> {
    let id = caller.queue(named)?.id;
    let owner = caller
        .cluster
        .owner_of(id)
        .ok_or_else(|| ApiError::no_such("queue", &named.name))?;
    Ok(stats.ask(owner, Question::Queue(id)).await)
}

async fn get(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(named): Path<Named>,
) -> Answer {
    let figures = ask_owner(&caller, &stats, &named)
        .await?
        .and_then(|report| Some(report.queues.first()?.1));
    let Named { vhost, name } = &named;
    let mut consumers = Vec::new();
    if figures.is_some_and(|figures| figures.levels.consumers > 0) {
        consumers = connections::consumers(&stats, std::slice::from_ref(vhost), Some(name)).await;
    }
    let mut client = caller.client(vhost).ok();
    let mut may = |access, name| {
        client
            .as_mut()
            .is_some_and(|client| client.check(access, name).is_ok())
    };
    let (consume, configure, publish) = (
        may(Access::Read, name),
        may(Access::Configure, name),
        may(Access::Write, ""),
    );

    let catalog = caller.cluster.catalog();
    let placed = catalog
        .queue_named(vhost, name)
        .ok_or_else(|| ApiError::no_such("queue", name))?;
    let (read_messages, read_unmasked) = caller.login.content_rights(&catalog, &placed.queue);
    let mut queue = shown::queue(
        &catalog,
        placed,
        figures.as_ref(),
        caller.sessions.clock.now(),
    );
    queue["consumer_details"] = consumers.into();
    queue["masking_rules"] = Masks::of(&catalog, &placed.queue)
        .on_queue()
        .iter()
        .map(|rule| &*rule.name)
        .collect::<Value>();
    queue["rights"] = json!({
        "read_messages": read_messages, "read_unmasked": read_unmasked, "consume": consume, "configure": configure,
        "publish": publish,
    });
    ok(queue)
}

async fn history(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(named): Path<Named>,
) -> Answer {
    ok(ask_owner(&caller, &stats, &named)
        .await?
        .map(|report| report.history)
        .unwrap_or_default())
}

async fn put(
    Manager(caller): Manager,
    Path(Named { vhost, name }): Path<Named>,
    Json(spec): Json<QueueSpec>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    let is_new = client
        .declare_queue(&name, &spec.options(&name)?)
        .await?
        .is_new;
    // So that its figures are there for whoever asks next.
    client.count_queue(&name).await?;
    created_if(is_new)
}

async fn delete(
    Manager(caller): Manager,
    Path(Named { vhost, name }): Path<Named>,
    Query(only): Query<Conditions>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    client.queue(Access::Configure, &name)?;
    if only.if_empty || only.if_unused {
        let detail = format!("if empty: {}, if unused: {}", only.if_empty, only.if_unused);
        caller
            .auditor
            .record("queue.delete", &vhost, &name, detail)
            .await?;
        client
            .delete_queue_if(&name, only.if_unused, only.if_empty)
            .await?;
    } else {
        caller
            .auditor
            .record("queue.delete", &vhost, &name, "")
            .await?;
        client.delete_queue(&name).await?;
    }
    no_content()
}

async fn purge(
    Manager(caller): Manager,
    tools: Arc<MessageTools>,
    Path(Named { vhost, name }): Path<Named>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    Browser::open(&tools, &mut client, &name)?.unless_stream("queue.purge")?;
    caller
        .auditor
        .record("queue.purge", &vhost, &name, "")
        .await?;
    client.purge_queue(&name).await?;
    no_content()
}
