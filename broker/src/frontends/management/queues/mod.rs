//! Lists and declares queues.

mod shown;

use std::collections::HashMap;
use std::sync::Arc;

use postern_catalog::{PlacedQueue, Queue};
use postern_protocol::{QueueArguments, QueueOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
pub use shown::{figures_by_vhost, figures_in, levels_in_json, stats_with_unroutable};

use super::caller::{Caller, InVhost, Manager, Named};
use super::connections;
use super::input::{Arguments, check_object_name, yes};
use super::listing::Listing;
use crate::admin::{ClusterStats, Fault, Masks, Report, Sample, problems_of};
use crate::engine::Question;
use crate::frontends::management::answer::{add_fields, created_if};
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};
use crate::session::auth::{Access, ContentRight};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/queues", list).like_rabbitmq("List the queues"),
        Route::get("/api/queues/{vhost}", list).like_rabbitmq("List a vhost's queues"),
        Route::get("/api/queues/{vhost}/{name}", get)
            .like_rabbitmq("Get one queue, with its consumers and the caller's rights"),
        Route::put("/api/queues/{vhost}/{name}", put)
            .creates("Declare a queue")
            .conditional(),
        Route::get("/api/queues/{vhost}/{name}/history", history)
            .summary(
                "Get a queue's message counts and rates for the last 10 minutes, in 5 s samples",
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
struct Narrowing {
    /// `classic`, `quorum` or `stream`.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Only those that have problems.
    #[serde(default)]
    needs_attention: bool,
}

async fn list(
    caller: Manager,
    stats: Arc<ClusterStats>,
    mut place: InVhost,
    Query(listing): Query<Listing>,
    Query(Narrowing {
        kind,
        needs_attention,
    }): Query<Narrowing>,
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
    let now = caller.sessions.clock.now();
    let figures_of = |placed: &PlacedQueue| figures.get(&(placed.owner, placed.queue.id));
    if needs_attention {
        queues.retain(|placed| {
            let catalog = caller.cluster.catalog();
            let arguments = catalog.arguments_of(&placed.queue);
            !problems_of(&catalog, &placed.queue, &arguments, figures_of(placed), now).is_empty()
        });
    }
    let render = |placed: &PlacedQueue| {
        shown::queue(&caller.cluster.catalog(), placed, figures_of(placed), now)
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
    let queue = caller.queue(&named)?;
    let masks = Masks::of(&caller.cluster.catalog(), vhost);
    let rules = Vec::from_iter(masks.on_queue(name).iter().map(|rule| &rule.name));
    let rights = rights_on(&caller, &queue, !rules.is_empty());
    let catalog = caller.cluster.catalog();
    let placed = catalog
        .queue(queue.id)
        .ok_or_else(|| ApiError::no_such("queue", name))?;
    let mut shown = shown::queue(
        &catalog,
        placed,
        figures.as_ref(),
        caller.sessions.clock.now(),
    );
    add_fields(
        &mut shown,
        json!({ "consumer_details": consumers, "masking_rules": rules, "rights": rights }),
    );
    ok(shown)
}

fn rights_on(caller: &Caller, queue: &Queue, is_masked: bool) -> Value {
    // Only its own connection may use an exclusive queue.
    let may = |access| !queue.options.exclusive && caller.may(access, &queue.vhost, &queue.name);
    let has = |right| caller.content_right(queue) >= Some(right);
    json!({
        "browse": has(ContentRight::Browse),
        "read_messages": has(ContentRight::Read),
        "read_unmasked": has(ContentRight::ReadUnmasked),
        "consume": may(Access::Read),
        "configure": may(Access::Configure),
        "publish": caller.may(Access::Write, &queue.vhost, ""),
        "bind": may(Access::Write),
        "move": may(Access::Read) && !queue.options.is_stream() && (!is_masked || has(ContentRight::ReadUnmasked)),
    })
}

async fn history(caller: Manager, stats: Arc<ClusterStats>, named: Named) -> Answer {
    let report = ask_owner(&caller, &stats, &named).await?;
    ok(report.map(|report| report.history).unwrap_or_default())
}

async fn put(caller: Manager, Named { vhost, name }: Named, Json(spec): Json<QueueSpec>) -> Answer {
    let mut client = caller.client(&vhost)?;
    let options = spec.options(&name)?;
    let is_free = caller
        .cluster
        .catalog()
        .queue_named(&vhost, &name)
        .is_none();
    caller
        .preconditions
        .check_declaration("queue", &name, is_free)?;
    let is_new = client.declare_queue(&name, &options).await?.is_new;
    caller
        .preconditions
        .check_declaration("queue", &name, is_new)?;
    // So that its figures are there for whoever asks next.
    client.count_queue(&name).await?;
    created_if(is_new)
}
