//! A queue and its figures, in RabbitMQ's shape with Postern's fields beside.

use std::collections::HashMap;

use postern_catalog::{Catalog, DeadLetterTarget, PlacedQueue};
use postern_protocol::policy::is_without_effect;
use postern_protocol::{QueueArguments, QueueKind, Timestamp};
use serde_json::{Map, Value, json};

use crate::admin::{Figures, Report, problems_of};
use crate::frontends::management::answer::{add_fields, node_name};
use crate::frontends::management::input::in_json;

/// Each queue's, with its vhost.
pub fn figures_in<'a>(
    catalog: &'a Catalog,
    reports: &'a [Report],
) -> impl Iterator<Item = (&'a str, Figures)> {
    let owned = move |report: &'a Report| {
        report.queues.iter().filter_map(move |(id, figures)| {
            let placed = catalog.queue(*id)?;
            (placed.owner == report.summary.node).then_some((&*placed.queue.vhost, *figures))
        })
    };
    reports.iter().flat_map(owned)
}

pub fn figures_by_vhost<'a>(
    catalog: &'a Catalog,
    reports: &'a [Report],
) -> HashMap<&'a str, Figures> {
    let mut sums = HashMap::<_, Figures>::new();
    for (vhost, figures) in figures_in(catalog, reports) {
        let sum = sums.entry(vhost).or_default();
        *sum = [*sum, figures].into_iter().sum();
    }
    sums
}

pub fn levels_in_json(Figures { levels, .. }: &Figures) -> Value {
    json!({
        "messages": levels.ready + levels.unacked, "messages_ready": levels.ready,
        "messages_unacknowledged": levels.unacked, "messages_delayed": levels.delayed, "messages_dead": levels.dead,
    })
}

fn stats_in_json(Figures { counts, rates, .. }: &Figures) -> Value {
    let mut stats = Map::new();
    let names = ["publish", "deliver_get", "ack", "redeliver"];
    for (index, name) in names.into_iter().enumerate() {
        stats.insert(name.into(), counts[index].into());
        stats.insert(format!("{name}_details"), json!({ "rate": rates[index] }));
    }
    stats.into()
}

/// With the publishes in `vhosts`, which are sorted, that reached no queue.
pub fn stats_with_unroutable(figures: &Figures, reports: &[Report], vhosts: &[String]) -> Value {
    let of_nodes = reports.iter().flat_map(|report| &report.summary.unroutable);
    let wanted: Vec<_> = of_nodes
        .filter(|(vhost, _)| vhosts.binary_search(vhost).is_ok())
        .collect();
    let mut stats = stats_in_json(figures);
    for (index, name) in ["drop_unroutable", "return_unroutable"]
        .into_iter()
        .enumerate()
    {
        stats[name] = wanted
            .iter()
            .map(|(_, each)| each.counts[index])
            .sum::<u64>()
            .into();
        let rate = wanted
            .iter()
            .fold(0.0, |sum, (_, each)| sum + each.rates[index]);
        stats[format!("{name}_details")] = json!({ "rate": rate });
    }
    stats
}

/// Without figures, its owner is not serving it.
pub fn queue(
    catalog: &Catalog,
    PlacedQueue { queue, owner, .. }: &PlacedQueue,
    figures: Option<&Figures>,
    now: Timestamp,
) -> Value {
    let options = &queue.options;
    let policy = catalog.policy_of_queue(queue);
    let arguments = catalog.arguments_of(queue);
    let target = catalog.dead_letter_target(queue);
    let dead_letter = target.map(|target| match target {
        DeadLetterTarget::Queue(name) => json!({ "queue": name }),
        DeadLetterTarget::Exchange { name, routing_key } => {
            json!({ "exchange": name, "routing_key": routing_key })
        }
    });
    let delivery_limit = match arguments.delivery_limit() {
        Some(deliveries) => json!(deliveries.saturating_sub(1)),
        None => json!((arguments.kind == QueueKind::Quorum).then_some("unlimited")),
    };
    let definition = catalog.definition_for(queue);
    let unknown = options
        .arguments
        .keys()
        .filter(|key| key.starts_with("x-") && !QueueArguments::knows(key));
    let without_effect: Vec<_> = unknown
        .chain(definition.keys().filter(|key| is_without_effect(key)))
        .collect();
    let problems = problems_of(catalog, queue, &arguments, figures, now);
    let mut shown = json!({
        "name": queue.name, "vhost": queue.vhost, "type": arguments.kind.name(), "durable": options.durable,
        "auto_delete": options.auto_delete, "exclusive": options.exclusive, "arguments": in_json(&options.arguments),
        "node": node_name(*owner), "state": if figures.is_some() { "running" } else { "down" },
        "policy": policy.map(|policy| &policy.name),
        "operator_policy": catalog.operator_policy_of(queue).map(|policy| &policy.name),
        "effective_policy_definition": in_json(&definition), "keys_without_effect": without_effect,
        "created_by": format!("{:?}", options.origin.dialect).to_lowercase(), "group_of": queue.group_of,
        "delivery_limit": delivery_limit, "imported_offset": queue.imported_offset, "dead_letter": dead_letter,
        "attention": problems.first().map_or(0, |worst| worst.weight()),
        "problems": problems,
    });
    if let Some(figures @ Figures { levels, .. }) = figures {
        let age = levels.oldest.map(|oldest| now.since(oldest).as_secs_f64());
        let more = json!({
            "consumers": levels.consumers, "message_bytes": levels.bytes, "oldest_message_age_seconds": age,
            "message_stats": stats_in_json(figures),
        });
        add_fields(&mut shown, levels_in_json(figures));
        add_fields(&mut shown, more);
    }
    shown
}
