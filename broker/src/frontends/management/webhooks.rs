//! Webhooks. One is deleted with its queue.

use std::sync::Arc;

use actix_web::HttpResponse;
use postern_protocol::http::Topic;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::{InVhost, Manager};
use crate::admin::{ClusterStats, ShownWebhook, show_webhooks};
use crate::frontends::web::{Answer, ApiError, Json, Path, Query, Route, ok};
use crate::session::WebhookSpec;
use crate::session::auth::Access;

pub fn routes() -> Vec<Route> {
    let listing =
        |route: Route| route.answers::<Vec<Listed>>(200, "Those whose topics the caller may read");
    vec![
        listing(Route::get("/api/webhooks", list)).summary("List the webhooks, with their states"),
        listing(Route::get("/api/webhooks/{vhost}", list)).summary("List a vhost's webhooks"),
        Route::post("/api/webhooks/{vhost}/{topic}", register)
            .summary("Register a webhook that posts a topic's new messages to a URL")
            .answers::<Registered>(
                201,
                "It has this webhook now, in place of any with that URL",
            ),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ListedWebhook")]
struct Listed {
    #[serde(flatten)]
    webhook: ShownWebhook,
    may_delete: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Condition {
    /// Fails with 412 if the topic has a webhook with that URL.
    if_new: bool,
}

#[derive(Serialize, JsonSchema)]
struct Registered {
    /// Its messages wait here. Delete this queue to delete the webhook.
    queue: Topic,
    /// Whether the topic had a webhook with that URL.
    was_there: bool,
}

async fn list(caller: Manager, stats: Arc<ClusterStats>, place: InVhost) -> Answer {
    let mut queues = Vec::new();
    for vhost in caller.vhosts(place)? {
        if let Ok(mut client) = caller.client(&vhost) {
            queues.extend(client.webhooks(None)?);
        }
    }
    let listed = |webhook: ShownWebhook| Listed {
        may_delete: caller.may(Access::Configure, &webhook.vhost, &webhook.queue),
        webhook,
    };
    let shown = show_webhooks(&stats, &queues).await;
    ok(Vec::from_iter(shown.into_iter().map(listed)))
}

async fn register(
    caller: Manager,
    Path((vhost, topic)): Path<(String, String)>,
    Query(Condition { if_new }): Query<Condition>,
    Json(spec): Json<WebhookSpec>,
) -> Answer {
    let topic =
        Topic::try_from(topic).map_err(|rule| ApiError::BadRequest(format!("the topic {rule}")))?;
    let mut client = caller.client(&vhost)?;
    let was_there = client.webhook_to(&topic, &spec.webhook()?.url)?.is_some();
    if was_there && if_new {
        return Err(ApiError::PreconditionFailed(
            "the topic has a webhook with that URL already".into(),
        ));
    }
    let queue = client.put_webhook(&topic, &spec, &caller.auditor).await?;
    Ok(HttpResponse::Created().json(Registered { queue, was_there }))
}
