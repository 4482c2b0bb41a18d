use postern_catalog::Command;
use serde_json::{Value, json};

use super::caller::{Administrator, Caller, InVhost, Manager};
use super::input::new_name;
use super::queues::{figures_in, levels_in_json};
use super::{ok, put_answer};
use crate::admin::ClusterStats;
use crate::engine::Question;
use crate::frontends::web::{Answer, ApiError, Path, Route};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/vhosts", "List the caller's vhosts", list).like_rabbitmq(),
        Route::get("/api/vhosts/{name}", "One vhost", get).like_rabbitmq(),
        Route::put(
            "/api/vhosts/{name}",
            "Create a vhost, in which the caller gets every permission",
            put,
        )
        .creates(),
        Route::delete(
            "/api/vhosts/{name}",
            "Delete a vhost with all that it holds",
            delete,
        )
        .removes(),
    ]
}

async fn shown(
    caller: &Caller,
    stats: &ClusterStats,
    vhost: Option<String>,
) -> Result<Vec<Value>, ApiError> {
    let (names, reports) = (
        caller.vhosts(InVhost { vhost })?,
        stats.ask_all(Question::Queues).await,
    );
    let catalog = caller.cluster.catalog();
    let show = |name: String| {
        let own = figures_in(&catalog, &reports).filter(|(vhost, _)| *vhost == name);
        let mut shown = levels_in_json(&own.map(|(_, figures)| figures).sum());
        shown["name"] = json!(name);
        shown
    };
    Ok(names.into_iter().map(show).collect())
}

async fn list(Manager(caller): Manager, stats: Arc<ClusterStats>) -> Answer {
    ok(shown(&caller, &stats, None).await?)
}

async fn get(
    Manager(caller): Manager,
    stats: Arc<ClusterStats>,
    Path(name): Path<String>,
) -> Answer {
    ok(shown(&caller, &stats, Some(name)).await?.pop())
}

async fn put(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    let (name, creator) = (
        new_name(&name)?,
        caller
            .login
            .is_in_catalog()
            .then(|| caller.login.name.clone()),
    );
    put_answer(
        caller
            .change(
                ("vhost.put", &name, &name, String::new()),
                Command::PutVhost {
                    name: name.clone(),
                    creator,
                },
            )
            .await?,
    )
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    caller
        .remove(
            "vhost",
            ("vhost.delete", &name, &name, String::new()),
            Command::DeleteVhost(name.clone()),
        )
        .await
}
