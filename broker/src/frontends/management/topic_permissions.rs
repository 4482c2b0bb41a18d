//! The routing keys that a user may publish and bind with on a topic exchange.

use std::collections::BTreeMap;

use postern_catalog::{Catalog, Command, Permissions, TopicGrant};
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::created_if;
use super::caller::Administrator;
use super::input::new_name;
use super::permissions::Filter;
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};
use crate::session::auth::Rights;

pub fn routes() -> Vec<Route> {
    const OF_USER: &str = "/api/topic-permissions/{vhost}/{user}";
    const ON_EXCHANGE: &str = "/api/topic-permissions/{vhost}/{user}/{exchange}";
    vec![
        Route::get("/api/topic-permissions", list).like_rabbitmq("List all topic permissions"),
        Route::get("/api/vhosts/{vhost}/topic-permissions", list)
            .like_rabbitmq("List the topic permissions in a vhost"),
        Route::get("/api/users/{user}/topic-permissions", list)
            .like_rabbitmq("List a user's topic permissions"),
        Route::get(OF_USER, get).like_rabbitmq("List a user's topic permissions in a vhost"),
        Route::put(OF_USER, put).creates("Set a user's topic permissions on one exchange"),
        Route::delete(OF_USER, delete).removes(
            "Remove a user's topic permissions in a vhost, which allows every routing key",
        ),
        Route::delete(ON_EXCHANGE, delete)
            .removes("Remove a user's topic permissions on one exchange"),
    ]
}

/// Regular expressions over routing keys, in which `{username}` and `{vhost}` stand for those names.
#[derive(Deserialize, JsonSchema)]
pub struct TopicPermissionSpec {
    exchange: String,
    write: String,
    read: String,
}

#[derive(Deserialize)]
struct Place {
    vhost: String,
    user: String,
    exchange: Option<String>,
}

impl TopicPermissionSpec {
    /// A pattern that cannot be used is a fault of the whole request, since leaving it out would allow every key.
    pub fn command(self, vhost: String, user: String) -> Result<Command, Fault> {
        let Self {
            exchange,
            write,
            read,
        } = self;
        if !exchange.is_empty() {
            new_name(&exchange)?;
        }
        let grant = TopicGrant {
            vhost,
            user,
            exchange,
            write,
            read,
        };
        Rights::compile(&Permissions::all(), std::slice::from_ref(&grant))
            .map_err(Fault::invalid)?;
        Ok(Command::SetTopicPermissions(grant))
    }
}

pub fn all<'a>(catalog: &'a Catalog, filter: &Filter) -> Vec<&'a TopicGrant> {
    let of_users = catalog
        .vhosts()
        .values()
        .flat_map(|vhost| vhost.topic_grants.values());
    let grants = of_users.flat_map(BTreeMap::values).map(|(_, grant)| grant);
    grants
        .filter(|grant| filter.includes(&grant.vhost, &grant.user))
        .collect()
}

async fn list(caller: Administrator, Path(filter): Path<Filter>) -> Answer {
    filter.check(&caller)?;
    ok(all(&caller.cluster.catalog(), &filter))
}

async fn get(caller: Administrator, Path(filter): Path<Filter>) -> Answer {
    match &all(&caller.cluster.catalog(), &filter)[..] {
        [] => Err(ApiError::NotFound(
            "that user has no topic permissions in that vhost".into(),
        )),
        found => ok(found),
    }
}

async fn put(
    caller: Administrator,
    Path(Place { vhost, user, .. }): Path<Place>,
    Json(spec): Json<TopicPermissionSpec>,
) -> Answer {
    let is_first = caller
        .cluster
        .catalog()
        .vhost(&vhost)
        .is_ok_and(|found| !found.topic_grants.contains_key(&user));
    caller.change_access(spec.command(vhost, user)?).await?;
    created_if(is_first)
}

async fn delete(
    caller: Administrator,
    Path(Place {
        vhost,
        user,
        exchange,
    }): Path<Place>,
) -> Answer {
    let detail = exchange
        .as_ref()
        .map(|name| format!("on exchange {name:?}"));
    let entry =
        Entry::new("topic-permission.delete", &vhost, &user).with(detail.unwrap_or_default());
    let command = Command::ClearTopicPermissions {
        vhost: vhost.clone(),
        user: user.clone(),
        exchange,
    };
    caller
        .remove("topic permission in that vhost for user", entry, command)
        .await
}
