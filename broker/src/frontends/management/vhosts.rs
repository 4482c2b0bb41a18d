//! Lists, creates and deletes vhosts.

use std::sync::Arc;

use postern_catalog::Command;
use serde_json::{Value, json};

use super::answer::put_answer;
use super::caller::{Administrator, Caller, InVhost, Manager};
use super::input::new_name;
use super::queues::{figures_in, levels_in_json};
use crate::admin::{ClusterStats, Entry};
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Path, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/vhosts", list).like_rabbitmq("List the caller's vhosts"),
        Route::get("/api/vhosts/{name}", get).like_rabbitmq("One vhost"),
        Route::put("/api/vhosts/{name}", put)
            .creates("Create a vhost, in which the caller gets every permission"),
        Route::delete("/api/vhosts/{name}", delete)
            .removes("Delete a vhost with all that it holds"),
    ]
}

async fn shown(
    caller: &Caller,
    stats: &ClusterStats,
    vhost: Option<String>,
) -> Result<Vec<Value>, ApiError> {
    let names = caller.vhosts(InVhost { vhost })?;
    let reports = stats.ask_all(Question::Queues).await;
    let catalog = caller.cluster.catalog();
    let show = |name: String| {
        let own = figures_in(&catalog, &reports).filter(|(vhost, _)| *vhost == name);
        let mut shown = levels_in_json(&own.map(|(_, figures)| figures).sum());
        shown["name"] = json!(name);
        shown
    };
    Ok(names.into_iter().map(show).collect())
}

async fn list(caller: Manager, stats: Arc<ClusterStats>) -> Answer {
    ok(shown(&caller, &stats, None).await?)
}

async fn get(caller: Manager, stats: Arc<ClusterStats>, Path(name): Path<String>) -> Answer {
    ok(shown(&caller, &stats, Some(name)).await?.pop())
}

async fn put(caller: Administrator, Path(name): Path<String>) -> Answer {
    let name = new_name(&name)?;
    let login = &caller.login;
    let command = Command::PutVhost {
        name: name.clone(),
        creator: login.is_in_catalog().then(|| login.name.clone()),
    };
    let entry = Entry::new("vhost.put", &name, &name);
    put_answer(caller.change(entry, command).await?)
}

async fn delete(caller: Administrator, Path(name): Path<String>) -> Answer {
    let entry = Entry::new("vhost.delete", &name, &name);
    let command = Command::DeleteVhost(name.clone());
    caller.remove("vhost", entry, command).await
}
