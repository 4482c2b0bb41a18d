use postern_catalog::{Catalog, PlacedQueue, User, is_predeclared};
use serde_json::{Value, json};

use super::{Particulars, RABBITMQ_VERSION};
use crate::frontends::management::input::in_json;
use crate::frontends::management::{bindings, exchanges, grants, masking, permissions, policies};
use crate::session::auth::export_hash;

/// Exclusive queues are left out, since they go with their connections.
pub fn file(catalog: &Catalog, only: Option<String>) -> Value {
    let names: Vec<_> = catalog
        .vhosts()
        .keys()
        .filter(|name| only.as_ref().is_none_or(|only| only == *name))
        .cloned()
        .collect();
    let vhosts = || names.iter().filter_map(|name| catalog.vhosts().get(name));
    let queues = vhosts()
        .flat_map(|vhost| vhost.queues.values())
        .filter_map(|id| catalog.queue(*id));
    let exchanges = vhosts()
        .flat_map(|vhost| vhost.exchanges.values())
        .map(|bound| &bound.exchange);
    let bindings = names.iter().flat_map(|vhost| {
        let is_exclusive = move |name: &str| {
            catalog
                .queue_named(vhost, name)
                .is_some_and(|placed| placed.queue.options.exclusive)
        };
        bindings::all_in(catalog, vhost)
            .into_iter()
            .filter(move |each| !each.source.is_empty() && !each.queue().is_some_and(is_exclusive))
    });
    let mut file = json!({
        "rabbitmq_version": RABBITMQ_VERSION,
        "product_name": "Postern",
        "product_version": env!("CARGO_PKG_VERSION"),
        "parameters": [],
        "policies": policies::all(catalog, &names),
        "queues": queues.filter(|placed| !placed.queue.options.exclusive).map(queue).collect::<Value>(),
        "exchanges": exchanges.filter(|each| !is_predeclared(&each.name)).map(exchanges::definition).collect::<Value>(),
        "bindings": bindings.collect::<Vec<_>>(),
        "masking_rules": masking::all(catalog).into_iter().filter(|rule| names.contains(&rule.vhost)).collect::<Vec<_>>(),
    });
    if only.is_none() {
        file["vhosts"] = names.iter().map(|name| json!({ "name": name })).collect();
        file["users"] = catalog.users().values().map(user).collect();
        file["permissions"] = permissions::all(catalog, &Default::default()).into();
        file["grants"] = json!(grants::all(catalog));
    }
    file
}

fn user(
    User {
        name,
        password_hash,
        tags,
        ..
    }: &User,
) -> Value {
    let (hash, algorithm) = export_hash(password_hash);
    json!({ "name": name, "password_hash": hash, "hashing_algorithm": algorithm, "tags": tags })
}

fn queue(PlacedQueue { queue, .. }: &PlacedQueue) -> Value {
    let mut shown = json!({
        "name": queue.name, "vhost": queue.vhost, "durable": queue.options.durable,
        "auto_delete": queue.options.auto_delete, "arguments": in_json(&queue.options.arguments),
    });
    if let Some(particulars) = Particulars::of(queue) {
        shown["postern"] = json!(particulars);
    }
    shown
}
