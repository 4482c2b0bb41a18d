//! Registers, lists and deletes a topic's webhooks.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use postern_protocol::http::Topic;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::{Done, done};
use super::caller::{Caller, InPath};
use crate::admin::{ClusterStats, ShownWebhook, show_webhooks};
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};
use crate::session::{WebhookSpec, shown_url};

pub fn routes() -> Vec<Route> {
    const PATH: &str = "/webhook/{topic:.*}";
    vec![
        Route::post(PATH, register)
            .summary("Create a webhook that sends the topic's new messages to a URL")
            .answers::<Registered>(
                201,
                "It has this webhook now, in place of any with that URL",
            )
            .or(
                403,
                "A permission is missing, or outbound_hosts does not have the host",
            ),
        Route::get(PATH, list)
            .summary("List the topic's webhooks")
            .answers::<Vec<ShownWebhook>>(200, "With their states"),
        Route::delete(PATH, delete)
            .summary("Delete a webhook, and the messages that wait for it")
            .answers::<Done>(200, "Deleted")
            .or(404, "It is not there"),
        Route::get("/api/queues/webhooks", list_urls)
            .summary("List the URLs of a topic's webhooks")
            .answers::<Vec<String>>(200, "Without their passwords"),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Registered {
    status: &'static str,
    /// The group in which its messages wait.
    queue: Topic,
}

#[derive(Deserialize, JsonSchema)]
struct ByUrl {
    url: String,
}

#[derive(Deserialize, JsonSchema)]
struct OfTopic {
    queue: Topic,
}

async fn register(
    mut caller: Caller,
    InPath(topic): InPath,
    Json(spec): Json<WebhookSpec>,
) -> Answer {
    let queue = caller
        .client
        .put_webhook(&topic, &spec, &caller.auditor)
        .await?;
    let status = "webhook_registered";
    Ok(HttpResponse::Created().json(Registered { status, queue }))
}

async fn list(mut caller: Caller, stats: Arc<ClusterStats>, InPath(topic): InPath) -> Answer {
    ok(show_webhooks(&stats, &caller.client.webhooks(Some(&topic))?).await)
}

async fn list_urls(mut caller: Caller, Query(OfTopic { queue }): Query<OfTopic>) -> Answer {
    let queues = caller.client.webhooks(Some(&queue))?;
    let webhooks = queues.iter().filter_map(|queue| queue.webhook.as_deref());
    ok(Vec::from_iter(webhooks.map(shown_url)))
}

async fn delete(
    mut caller: Caller,
    InPath(topic): InPath,
    Query(ByUrl { url }): Query<ByUrl>,
) -> Answer {
    let missing =
        || ApiError::NotFound(format!("topic {:?} has no webhook with that URL", &*topic));
    let queue = caller
        .client
        .webhook_to(&topic, &url)?
        .ok_or_else(missing)?;
    caller
        .client
        .delete_queue(&queue.name, &caller.auditor)
        .await?;
    done(StatusCode::OK, "webhook_deleted")
}
