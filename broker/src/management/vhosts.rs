use super::*;
use crate::web::*;
use actix_web::HttpResponse;
use postern_cluster::catalog::Command;
use serde_json::{Value, json};

use super::caller::Administrator;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/vhosts", "get vhosts", list),
        Route::get("/api/vhosts/{name}", "get vhosts", get),
        Route::put("/api/vhosts/{name}", "put vhosts", put),
        Route::delete("/api/vhosts/{name}", "delete vhosts", delete),
    ]
}

fn shown(name: &String) -> Value {
    json!({ "name": name })
}

async fn list(Administrator(caller): Administrator) -> Answer {
    ok(caller.node.cluster.catalog().vhosts().keys().map(shown).collect::<Value>())
}

async fn get(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    let exists = caller.node.cluster.catalog().vhosts().contains_key(&*name);
    if exists { Ok(HttpResponse::Ok().json(shown(&name))) } else { Err(ApiError::no_such("vhost", &name)) }
}

async fn put(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    let creator = caller.login.is_in_catalog().then_some(caller.login.name);
    super::put(&caller.node, Command::PutVhost { name: new_name(&name)?, creator }).await
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<String>) -> Answer {
    super::delete(&caller.node, Command::DeleteVhost(name.clone()), ApiError::no_such("vhost", &name)).await
}
