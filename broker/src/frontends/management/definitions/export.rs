//! Writes the catalog as a definitions file.

use postern_catalog::{Catalog, Exchange, Queue, User, is_predeclared};
use postern_protocol::{Dialect, Origin, RABBITMQ_VERSION};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exact_arguments;
use crate::frontends::management::input::in_json;
use crate::frontends::management::policies::{self, Author};
use crate::frontends::management::{
    bindings, exchanges, grants, parameters, permissions, schedules, topic_permissions, vhosts,
};
use crate::session::WebhookSpec;
use crate::session::auth::export_hash;

/// What RabbitMQ's format cannot say of a queue, under the key `postern`.
#[derive(Serialize, Deserialize)]
pub struct Particulars {
    pub origin: Origin,
    pub delivery_limit: Option<u32>,
    pub dead_letter_queue: Option<String>,
    pub group_of: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookSpec>,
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
        "parameters": parameters::all(catalog, &names),
        "policies": policies::all(Author::Policymaker, catalog, &names),
        "queues": queues.filter(|queue| !queue.options.exclusive).map(|each| queue(catalog, each)).collect::<Value>(),
        "exchanges": exchanges.filter(|each| !is_predeclared(&each.name)).map(exchange).collect::<Value>(),
        "bindings": bindings.map(|each| exact_arguments::add_to(json!(each), &each.arguments.0)).collect::<Value>(),
        "schedules": schedules::all(catalog, &names),
        "masking_rules": catalog.masking_rules().values().filter(|rule| names.contains(&rule.vhost)).collect::<Vec<_>>(),
    });
    if only.is_none() {
        file["vhosts"] = catalog
            .vhosts()
            .iter()
            .map(|(name, vhost)| vhosts::definition(name, &vhost.settings))
            .collect();
        file["users"] = catalog.users().values().map(user).collect();
        file["permissions"] = permissions::all(catalog).into();
        file["topic_permissions"] = json!(topic_permissions::all(catalog, &Default::default()));
        file["global_parameters"] = parameters::all_global(catalog).into();
        file["grants"] = json!(grants::all(catalog));
    }
    file
}

fn user(user: &User) -> Value {
    let (hash, algorithm) = export_hash(&user.password_hash);
    json!({ "name": user.name, "password_hash": hash, "hashing_algorithm": algorithm, "tags": user.tags, "limits": user.limits })
}

fn exchange(exchange: &Exchange) -> Value {
    exact_arguments::add_to(exchanges::definition(exchange), &exchange.options.arguments)
}

fn queue(catalog: &Catalog, queue: &Queue) -> Value {
    let mut shown = json!({
        "name": queue.name, "vhost": queue.vhost, "durable": queue.options.durable,
        "auto_delete": queue.options.auto_delete, "arguments": in_json(&queue.options.arguments),
    });
    let options = &queue.options;
    // Or an import would give it the vhost's default type.
    let default = catalog
        .vhost(&queue.vhost)
        .ok()
        .and_then(|vhost| vhost.settings.default_queue_type.as_ref());
    if default.is_some() {
        shown["type"] = options.parsed_arguments().kind.name().into();
    }
    if options.origin.dialect != Dialect::Amqp || queue.group_of.is_some() {
        let particulars = Particulars {
            origin: options.origin.clone(),
            delivery_limit: options.delivery_limit,
            dead_letter_queue: options.dead_letter_queue.clone(),
            group_of: queue.group_of.clone(),
            webhook: queue.webhook.as_deref().map(WebhookSpec::of),
        };
        shown["postern"] = json!(particulars);
    }
    exact_arguments::add_to(shown, &options.arguments)
}
