//! The limits of vhosts and of users.

use postern_catalog::{Catalog, Command, Limit, Limited, Limits};
use postern_protocol::lenient;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::no_content;
use super::caller::{Administrator, Caller, InVhost, Manager};
use super::input::as_object;
use crate::admin::Fault;
use crate::frontends::web::{Answer, ApiError, Json, Path, Route, ok};

pub fn routes() -> Vec<Route> {
    let changes = [
        "/api/vhost-limits/{vhost}/{name}",
        "/api/user-limits/{user}/{name}",
    ]
    .map(|path| {
        [
            Route::put(path, put)
                .summary("Set a limit on a vhost or a user")
                .or(204, "Done"),
            Route::delete(path, delete)
                .summary("Remove a limit from a vhost or a user")
                .or(204, "It is not there"),
        ]
    });
    let lists = [
        Route::get("/api/vhost-limits", of_vhosts)
            .like_rabbitmq("List the limits of the caller's vhosts"),
        Route::get("/api/vhost-limits/{vhost}", of_vhosts).like_rabbitmq("Get a vhost's limits"),
        Route::get("/api/user-limits", of_users).like_rabbitmq("List the users' limits"),
        Route::get("/api/user-limits/{user}", of_users).like_rabbitmq("Get a user's limits"),
    ];
    lists
        .into_iter()
        .chain(changes.into_iter().flatten())
        .collect()
}

#[derive(Deserialize)]
struct Place {
    vhost: Option<String>,
    user: Option<String>,
    #[serde(default)]
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct NewLimit {
    /// Below zero, it limits nothing.
    value: i64,
}

fn limit_named(limited: &Limited, name: &str) -> Result<Limit, Fault> {
    let kinds = limited.kinds_of_limit();
    let found = kinds
        .into_iter()
        .find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| {
        Fault::Invalid(format!(
            "{name:?} is not a known limit for {limited}; the limits are {}",
            kinds.map(Limit::name).join(" and ")
        ))
    })
}

/// For an object such as `{"max-queues": 10}`. Those that it leaves out stay as they are.
pub fn commands(limited: &Limited, limits: Value) -> Result<Vec<Command>, Fault> {
    let command = |(name, value): (String, Value)| {
        let value = lenient::from_value(value)
            .map_err(|_| Fault::Invalid(format!("{name} must be a whole number")))?;
        Ok(Command::SetLimit(
            limited.clone(),
            limit_named(limited, &name)?,
            Some(value),
        ))
    };
    match as_object(limits) {
        Value::Object(limits) => limits.into_iter().map(command).collect(),
        Value::Null => Ok(Vec::new()),
        _ => Err(Fault::invalid("its limits must be a JSON object")),
    }
}

/// Of those among `names` that have any.
pub fn of_each_vhost<'a>(
    catalog: &'a Catalog,
    names: &'a [String],
) -> impl Iterator<Item = (&'a String, &'a Limits)> {
    let all = names
        .iter()
        .filter_map(|name| Some((name, &catalog.vhost(name).ok()?.settings.limits)));
    all.filter(|(_, limits)| !limits.is_empty())
}

async fn of_vhosts(caller: Manager, place: InVhost) -> Answer {
    let names = caller.vhosts(place)?;
    let catalog = caller.cluster.catalog();
    ok(of_each_vhost(&catalog, &names)
        .map(|(name, limits)| json!({ "vhost": name, "value": limits }))
        .collect::<Value>())
}

async fn of_users(caller: Administrator, Path(Place { user: only, .. }): Path<Place>) -> Answer {
    only.iter().try_for_each(|name| caller.check_user(name))?;
    let catalog = caller.cluster.catalog();
    let limited = catalog
        .users()
        .values()
        .filter(|user| !user.limits.is_empty());
    let wanted = limited.filter(|user| only.as_ref().is_none_or(|name| *name == user.name));
    ok(wanted
        .map(|user| json!({ "user": user.name, "value": user.limits }))
        .collect::<Value>())
}

async fn put(
    caller: Administrator,
    Path(place): Path<Place>,
    Json(NewLimit { value }): Json<NewLimit>,
) -> Answer {
    set(&caller, place, Some(value)).await
}

async fn delete(caller: Administrator, Path(place): Path<Place>) -> Answer {
    set(&caller, place, None).await
}

async fn set(caller: &Caller, place: Place, value: Option<i64>) -> Answer {
    let limited = place.vhost.map_or_else(
        || Limited::User(place.user.unwrap_or_default()),
        Limited::Vhost,
    );
    if caller.cluster.catalog().limits_of(&limited).is_none() {
        return Err(ApiError::NotFound(format!("there is no {limited}")));
    }
    let limit = limit_named(&limited, &place.name)?;
    caller
        .change_access(Command::SetLimit(limited, limit, value))
        .await?;
    no_content()
}
