//! Lists, declares, purges and deletes queues.

mod shown;

use std::collections::HashMap;
use std::sync::Arc;

use postern_catalog::PlacedQueue;
use postern_protocol::{QueueArguments, QueueOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
pub use shown::{figures_by_vhost, figures_in, levels_in_json, stats_with_unroutable};

use super::caller::{Caller, InVhost, Manager, Named};
use super::connections;
use super::input::{Arguments, check_object_name, yes};
use super::listing::Listing;
use crate::admin::{Browser, ClusterStats, Entry, Fault, Masks, MessageTools, Report, Sample};
use crate::engine::Question;
use crate::frontends::management::answer::{created_if, no_content};
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};
use crate::session::auth::Access;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues", list).like_rabbitmq("List the queues"),
        Route::get("/api/queues/{vhost}", list).like_rabbitmq("List a vhost's queues"),
        Route::get("/api/queues/{vhost}/{name}", get)
            .like_rabbitmq("One queue, with its consumers and the caller's rights"),
        Route::put("/api/queues/{vhost}/{name}", put).creates("Declare a queue"),
        Route::delete("/api/queues/{vhost}/{name}", delete)
            .removes("Delete a queue with its messages"),
        Route::delete("/api/queues/{vhost}/{name}/contents", purge)
            .removes("Remove the ready and delayed messages"),
        Route::get("/api/queues/{vhost}/{name}/history", history)
            .summary("Its depth and rates, every 5 s for 10 minutes")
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
        let is_type = |name: &String| name.eq_ignore_ascii_case("x-queue-type");
        if let Some(kind) = self
            .kind
            .filter(|kind| !kind.trim().is_empty() && !arguments.keys().any(is_type))
        {
            arguments.insert("x-queue-type".into(), kind.as_str().into());
        }
        let arguments = QueueArguments::tidied(arguments, "");
        QueueOptions::of_amqp(self.durable, false, self.auto_delete, arguments).map_err(|error| {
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
    caller: Manager,
    stats: Arc<ClusterStats>,
    mut place: InVhost,
    Query(listing): Query<Listing>,
    Query(OfType { kind }): Query<OfType>,
) -> Answer {
    // RabbitMQ's `/api/queues/detailed` is the whole list.
    place
        .vhost
        .take_if(|name| name == "detailed" && caller.cluster.catalog().vhost(name).is_err());
    let vhosts = caller.vhosts(place)?;
    let mut figures = HashMap::new();
    for report in stats.ask_all(Question::Queues).await {
        for (id, of_queue) in report.queues {
            figures.insert((report.summary.node, id), of_queue);
        }
    }
    let mut queues: Vec<_> = {
        let catalog = caller.cluster.catalog();
        let vhosts = vhosts.iter().filter_map(|name| catalog.vhosts().get(name));
        let ids = vhosts.flat_map(|vhost| vhost.queues.values());
        ids.filter_map(|id| catalog.queue(*id)).cloned().collect()
    };
    if let Some(kind) = kind {
        queues.retain(|placed| placed.queue.options.parsed_arguments().kind.name() == kind);
    }
    let render = |placed: &PlacedQueue| {
        let figures = figures.get(&(placed.owner, placed.queue.id));
        let now = caller.sessions.clock.now();
        shown::queue(&caller.cluster.catalog(), placed, figures, now)
    };
    listing.answer(queues, |placed| placed.queue.name.clone(), render)
}

async fn ask_owner(
    caller: &Caller,
    stats: &ClusterStats,
    named: &Named,
) -> Result<Option<Report>, ApiError> {
    let id = caller.queue(named)?.id;
    let owner = caller.cluster.owner_of(id);
    let owner = owner.ok_or_else(|| ApiError::no_such("queue", &named.name))?;
    Ok(stats.ask(owner, Question::Queue(id)).await)
}

async fn get(caller: Manager, stats: Arc<ClusterStats>, named: Named) -> Answer {
    let report = ask_owner(&caller, &stats, &named).await?;
    let figures = report.and_then(|report| Some(report.queues.first()?.1));
    let Named { vhost, name } = &named;
    let mut consumers = Vec::new();
    if figures.is_some_and(|figures| figures.levels.consumers > 0) {
        consumers = connections::consumers(&stats, std::slice::from_ref(vhost), Some(name)).await;
    }
    let mut client = caller.client(vhost).ok();
    let mut may = |access, name| match &mut client {
        Some(client) => client.check(access, name).is_ok(),
        None => false,
    };
    let consume = may(Access::Read, name);
    let configure = may(Access::Configure, name);
    let publish = may(Access::Write, "");

    let catalog = caller.cluster.catalog();
    let placed = catalog.queue_named(vhost, name);
    let placed = placed.ok_or_else(|| ApiError::no_such("queue", name))?;
    let (read_messages, read_unmasked) = caller.login.content_rights(&catalog, &placed.queue);
    let now = caller.sessions.clock.now();
    let mut queue = shown::queue(&catalog, placed, figures.as_ref(), now);
    queue["consumer_details"] = consumers.into();
    let masks = Masks::of(&catalog, &placed.queue);
    queue["masking_rules"] = masks.on_queue().iter().map(|rule| &*rule.name).collect();
    queue["rights"] = json!({
        "read_messages": read_messages, "read_unmasked": read_unmasked, "consume": consume, "configure": configure,
        "publish": publish,
    });
    ok(queue)
}

async fn history(caller: Manager, stats: Arc<ClusterStats>, named: Named) -> Answer {
    let report = ask_owner(&caller, &stats, &named).await?;
    ok(report.map(|report| report.history).unwrap_or_default())
}

async fn put(caller: Manager, Named { vhost, name }: Named, Json(spec): Json<QueueSpec>) -> Answer {
    let mut client = caller.client(&vhost)?;
    let options = spec.options(&name)?;
    let is_new = client.declare_queue(&name, &options).await?.is_new;
    // So that its figures are there for whoever asks next.
    client.count_queue(&name).await?;
    created_if(is_new)
}

async fn delete(
    caller: Manager,
    Named { vhost, name }: Named,
    Query(only): Query<Conditions>,
) -> Answer {
    let mut client = caller.client(&vhost)?;
    client.queue(Access::Configure, &name)?;
    let if_empty = only.if_empty;
    let if_unused = only.if_unused;
    let entry = Entry::new("queue.delete", &vhost, &name);
    if if_empty || if_unused {
        let detail = format!("if empty: {if_empty}, if unused: {if_unused}");
        caller.auditor.record(entry.with(detail)).await?;
        client.delete_queue_if(&name, if_unused, if_empty).await?;
    } else {
        caller.auditor.record(entry).await?;
        client.delete_queue(&name).await?;
    }
    no_content()
}

async fn purge(caller: Manager, tools: Arc<MessageTools>, Named { vhost, name }: Named) -> Answer {
    let mut client = caller.client(&vhost)?;
    Browser::open(&tools, &mut client, &name)?.unless_stream("queue.purge")?;
    let entry = Entry::new("queue.purge", &vhost, &name);
    caller.auditor.record(entry).await?;
    client.purge_queue(&name).await?;
    no_content()
}
