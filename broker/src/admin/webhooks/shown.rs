//! A webhook as users are shown it.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_catalog::{Catalog, DeadLetterTarget, Queue, QueueId};
use schemars::JsonSchema;
use serde::Serialize;

use super::calls::CallRecord;
use crate::admin::cluster_stats::{ClusterStats, Figures};
use crate::engine::Question;
use crate::session::shown_url;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Webhook")]
pub struct ShownWebhook {
    pub vhost: String,
    topic: String,
    /// Its messages wait here. Deleting this queue deletes the webhook.
    pub queue: String,
    /// Without its password.
    url: String,
    is_signed: bool,
    concurrency: u32,
    timeout_ms: u64,
    /// Null if a policy has lifted the limit.
    max_attempts: Option<u32>,
    /// Null if a policy sends its dead letters to an exchange.
    dead_letter_queue: Option<String>,
    state: State,
    /// Null while its queue is down.
    messages: Option<Messages>,
    failures_in_a_row: u64,
    last_success_at: Option<String>,
    last_failure_at: Option<String>,
    last_error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WebhookState")]
enum State {
    /// No call has ended since it was registered, or since its queue came to its present node.
    Untried,
    /// The last call succeeded.
    Working,
    /// The last call failed.
    Failing,
    /// The endpoint seems to be down, and gets one call a second.
    Slowed,
    /// No node is serving its queue.
    Down,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WebhookMessages")]
struct Messages {
    /// Those that wait for their turn, or are being sent.
    waiting: u64,
    /// Those that wait for a retry, or for their own delay.
    delayed: u64,
    /// In its dead-letter queue. Null while that is down.
    dead_letters: Option<u64>,
}

/// `queues` are those of the webhooks.
pub async fn show_webhooks(stats: &ClusterStats, queues: &[Arc<Queue>]) -> Vec<ShownWebhook> {
    let (mut figures, mut calls) = (BTreeMap::new(), BTreeMap::new());
    if !queues.is_empty() {
        for report in stats.ask_all(Question::Webhooks).await {
            figures.extend(report.queues);
            calls.extend(report.webhooks);
        }
    }
    let catalog = stats.cluster.catalog();
    let shown = queues.iter().filter_map(|queue| {
        let calls = calls.remove(&queue.id).unwrap_or_default();
        show(&catalog, queue, &figures, calls)
    });
    shown.collect()
}

fn show(
    catalog: &Catalog,
    queue: &Queue,
    figures: &BTreeMap<QueueId, Figures>,
    calls: CallRecord,
) -> Option<ShownWebhook> {
    let webhook = queue.webhook.as_ref()?;
    let dead_letter_queue = match catalog.dead_letter_target(queue) {
        Some(DeadLetterTarget::Queue(name)) => Some(name),
        _ => None,
    };
    let made = dead_letter_queue.as_ref();
    let dead_letters = match made.and_then(|name| catalog.queue_named(&queue.vhost, name)) {
        Some(placed) => figures.get(&placed.queue.id).map(|it| it.levels.messages()),
        None => Some(0),
    };
    let messages = figures
        .get(&queue.id)
        .map(|Figures { levels, .. }| Messages {
            waiting: levels.ready + levels.unacked,
            delayed: levels.delayed,
            dead_letters,
        });
    let state = match calls.last_success_at {
        _ if messages.is_none() => State::Down,
        _ if calls.is_slowed => State::Slowed,
        _ if calls.failures_in_a_row > 0 => State::Failing,
        Some(_) => State::Working,
        None => State::Untried,
    };
    let (last_failure_at, last_error) = calls.last_failure.unzip();
    Some(ShownWebhook {
        vhost: queue.vhost.clone(),
        topic: queue.group_of.clone()?,
        queue: queue.name.clone(),
        url: shown_url(webhook),
        is_signed: webhook.secret.is_some(),
        concurrency: webhook.concurrency,
        timeout_ms: webhook.timeout.as_millis() as u64,
        max_attempts: catalog.arguments_of(queue).delivery_limit(),
        dead_letter_queue,
        state,
        messages,
        failures_in_a_row: calls.failures_in_a_row,
        last_success_at: calls.last_success_at.map(|time| time.to_string()),
        last_failure_at: last_failure_at.map(|time| time.to_string()),
        last_error,
    })
}
