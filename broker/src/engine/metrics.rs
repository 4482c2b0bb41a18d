//! The events that a node counts for Prometheus.

use std::sync::Arc;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    exponential_buckets,
};

use super::{UNROUTABLE_OUTCOMES, Unroutable};

pub struct Metrics {
    pub registry: Registry,
    pub confirm_latency: Histogram,
    pub delivery_latency: Histogram,
    pub commit_duration: Histogram,
    pub commit_batch: Histogram,
    pub connections: IntGaugeVec,
    pub queue_reloads: IntCounter,
    pub queue_recounts: IntCounter,
    pub deleted_queue_messages: IntCounter,
    pub dropped_dead_letters: IntCounterVec,
    pub dropped_replies: IntCounter,
    pub dropped_broadcasts: IntCounter,
    pub sql_publishes: IntCounterVec,
    pub webhook_calls: IntCounterVec,
    pub webhook_failures: IntGaugeVec,
    pub watches: IntGauge,
    pub watch_gaps: IntCounter,
    pub unroutable: Arc<Unroutable>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let histogram = |name, help, start, factor, count| {
            let options =
                HistogramOpts::new(name, help).buckets(exponential_buckets(start, factor, count)?);
            register(&registry, Histogram::with_opts(options)?)
        };
        let seconds = |name, help| histogram(name, help, 0.000_25, 2.0, 17);
        let counter = |name, help| register(&registry, IntCounter::new(name, help)?);
        let connections = Opts::new("postern_connections", "Open client connections.");
        let webhook_failures = Opts::new(
            "postern_webhook_failures",
            "Failed calls to the webhook since its last successful call.",
        );
        // A series that exists from the start shows its first increase.
        let counters = |name, help, label, values: [&str; 2]| {
            let family = IntCounterVec::new(Opts::new(name, help), &[label])?;
            for value in values {
                family.with_label_values(&[value]);
            }
            register(&registry, family)
        };
        Ok(Self {
            dropped_dead_letters: counters(
                "postern_dead_letters_dropped_total",
                "Dead letters that reached no queue.",
                "reason",
                ["unroutable", "cycle"],
            )?,
            sql_publishes: counters(
                "postern_sql_publishes_total",
                "Messages from SQL or schedules that this node has routed, or kept as failed.",
                "outcome",
                ["routed", "failed"],
            )?,
            webhook_calls: counters(
                "postern_webhook_calls_total",
                "Calls that this node has made to webhooks.",
                "outcome",
                ["delivered", "failed"],
            )?,
            webhook_failures: register(
                &registry,
                IntGaugeVec::new(webhook_failures, &["vhost", "queue"])?,
            )?,
            watches: register(
                &registry,
                IntGauge::new(
                    "postern_watches",
                    "Open server-sent event streams and WebSocket subscriptions that watch topics.",
                )?,
            )?,
            watch_gaps: counter(
                "postern_watch_gaps_total",
                "Times that a client watching a topic was told that it may have missed messages.",
            )?,
            unroutable: Arc::new(Unroutable::new(counters(
                "postern_unroutable_publishes_total",
                "Messages from this node's clients that reached no queue.",
                "outcome",
                UNROUTABLE_OUTCOMES,
            )?)),
            dropped_replies: counter(
                "postern_direct_replies_dropped_total",
                "Direct reply-to messages dropped because their consumer was gone or too far behind.",
            )?,
            dropped_broadcasts: counter(
                "postern_broadcasts_dropped_total",
                "Broadcast deliveries dropped because the consumer's node had no memory for them.",
            )?,
            confirm_latency: seconds(
                "postern_confirm_latency_seconds",
                "Time from a publish to its confirm.",
            )?,
            delivery_latency: histogram(
                "postern_delivery_latency_seconds",
                "Time from a publish to the message's first delivery.",
                0.000_25,
                3.0,
                16,
            )?,
            commit_duration: seconds(
                "postern_commit_duration_seconds",
                "Duration of the database transactions that store the changes to this node's queues.",
            )?,
            commit_batch: histogram(
                "postern_commit_batch_messages",
                "New messages per database commit, not counting commits that have none.",
                1.0,
                2.0,
                16,
            )?,
            connections: register(&registry, IntGaugeVec::new(connections, &["protocol"])?)?,
            queue_reloads: counter(
                "postern_queue_reloads_total",
                "Times that a queue was reloaded from the database after a failed commit or a panic.",
            )?,
            queue_recounts: counter(
                "postern_queue_recounts_total",
                "Times that a queue recounted its messages because its count did not match the database.",
            )?,
            deleted_queue_messages: counter(
                "postern_deleted_queue_messages_total",
                "Messages removed because their queue was deleted.",
            )?,
            registry,
        })
    }
}

pub fn register<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: M,
) -> prometheus::Result<M> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}
