//! Writes the catalog as a definitions file.

use postern_catalog::{Catalog, Queue, User, is_predeclared};
use postern_protocol::{Dialect, Origin};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::frontends::management::answer::RABBITMQ_VERSION;
use crate::frontends::management::input::in_json;
use crate::frontends::management::{bindings, exchanges, grants, masking, permissions, policies};
use crate::session::auth::export_hash;

/// What RabbitMQ's format cannot say of a queue, under the key `postern`.
#[derive(Serialize, Deserialize)]
pub struct Particulars {
    pub origin: Origin,
    pub delivery_limit: Option<u32>,
    pub dead_letter_queue: Option<String>,
    pub group_of: Option<String>,
}

/// Exclusive queues are left out, since they go with their connections.
pub fn file(catalog: &Catalog, only: Option<String>) -> Value {
    let mut names: Vec<_> = catalog.vhosts().keys().cloned().collect();
    names.retain(|name| only.as_ref().is_none_or(|only| only == name));
    let vhosts = || names.iter().filter_map(|name| catalog.vhosts().get(name));
    let queue_ids = vhosts().flat_map(|vhost| vhost.queues.values());
    let queues = queue_ids.filter_map(|id| Some(&*catalog.queue(*id)?.queue));
    let bound = vhosts().flat_map(|vhost| vhost.exchanges.values());
    let exchanges = bound.map(|bound| &bound.exchange);
    let bindings = names.iter().flat_map(|vhost| {
        let is_exclusive = |name: &str| {
            let placed = catalog.queue_named(vhost, name);
            placed.is_some_and(|placed| placed.queue.options.exclusive)
        };
        let mut all = bindings::all_in(catalog, vhost);
        all.retain(|each| !each.source.is_empty() && !each.queue().is_some_and(is_exclusive));
        all
    });
    let mut file = json!({
        "rabbitmq_version": RABBITMQ_VERSION,
        "product_name": "Postern",
        "product_version": env!("CARGO_PKG_VERSION"),
        "parameters": [],
        "policies": policies::all(catalog, &names),
        "queues": queues.filter(|queue| !queue.options.exclusive).map(queue).collect::<Value>(),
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

fn user(user: &User) -> Value {
    let (hash, algorithm) = export_hash(&user.password_hash);
    json!({ "name": user.name, "password_hash": hash, "hashing_algorithm": algorithm, "tags": user.tags })
}

fn queue(queue: &Queue) -> Value {
    let mut shown = json!({
        "name": queue.name, "vhost": queue.vhost, "durable": queue.options.durable,
        "auto_delete": queue.options.auto_delete, "arguments": in_json(&queue.options.arguments),
    });
    let options = &queue.options;
    if options.origin.dialect != Dialect::Amqp || queue.group_of.is_some() {
        let particulars = Particulars {
            origin: options.origin.clone(),
            delivery_limit: options.delivery_limit,
            dead_letter_queue: options.dead_letter_queue.clone(),
            group_of: queue.group_of.clone(),
        };
        shown["postern"] = json!(particulars);
    }
    shown
}
