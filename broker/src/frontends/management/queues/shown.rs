//! A queue and its figures, in RabbitMQ's shape with Postern's fields beside.

use postern_catalog::{Catalog, DeadLetterTarget, PlacedQueue};
use postern_protocol::Timestamp;
use serde_json::{Map, Value, json};

use crate::admin::{Figures, Report};
use crate::frontends::management::answer::node_name;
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

pub fn levels_in_json(Figures { levels, .. }: &Figures) -> Value {
    json!({
        "messages": levels.ready + levels.unacked, "messages_ready": levels.ready,
        "messages_unacknowledged": levels.unacked, "messages_delayed": levels.delayed, "messages_dead": levels.dead,
    })
}

pub fn stats_in_json(Figures { counts, rates, .. }: &Figures) -> Value {
    let mut stats = Map::new();
    let names = ["publish", "deliver_get", "ack", "redeliver"];
    for (index, name) in names.into_iter().enumerate() {
        stats.insert(name.into(), counts[index].into());
        stats.insert(format!("{name}_details"), json!({ "rate": rates[index] }));
    }
    stats.into()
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
    let mut shown = json!({
        "name": queue.name, "vhost": queue.vhost, "type": arguments.kind.name(), "durable": options.durable,
        "auto_delete": options.auto_delete, "exclusive": options.exclusive, "arguments": in_json(&options.arguments),
        "node": node_name(*owner), "state": if figures.is_some() { "running" } else { "down" },
        "policy": policy.map(|policy| &policy.name),
        "effective_policy_definition": policy.map_or(json!({}), |policy| in_json(&policy.definition)),
        "created_by": format!("{:?}", options.origin.dialect).to_lowercase(), "group_of": queue.group_of,
        "delivery_limit": arguments.delivery_limit(), "dead_letter": dead_letter,
    });
    if let (Some(figures @ Figures { levels, .. }), Value::Object(fields)) = (figures, &mut shown) {
        let age = levels.oldest.map(|oldest| now.since(oldest).as_secs_f64());
        let more = json!({
            "consumers": levels.consumers, "message_bytes": levels.bytes, "oldest_message_age_seconds": age,
            "message_stats": stats_in_json(figures),
        });
        for part in [levels_in_json(figures), more] {
            if let Value::Object(part) = part {
                fields.extend(part);
            }
        }
    }
    shown
}
