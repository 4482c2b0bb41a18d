use super::*;
use crate::web::*;
use actix_web::HttpResponse;
use postern_cluster::catalog::{Command, Grant, Permissions};
use postern_protocol::lenient::from_json as read_body;
use serde_json::{Value, json};

use super::caller::Administrator;
use crate::auth::Rights;

type VhostAndUser = Path<(String, String)>;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/permissions", "get permissions", list),
        Route::get("/api/permissions/{vhost}/{user}", "get permissions", get),
        Route::put("/api/permissions/{vhost}/{user}", "put permissions", put),
        Route::delete("/api/permissions/{vhost}/{user}", "delete permissions", delete),
    ]
}

fn shown(Grant { vhost, user, permissions: Permissions { configure, write, read }, .. }: &Grant) -> Value {
    json!({ "vhost": vhost, "user": user, "configure": configure, "write": write, "read": read })
}

fn missing(vhost: &str, user: &str) -> ApiError {
    ApiError::NotFound(format!("user {user:?} has no permissions in vhost {vhost:?}"))
}

async fn list(Administrator(caller): Administrator) -> Answer {
    let catalog = caller.node.cluster.catalog();
    ok(catalog.vhosts().values().flat_map(|vhost| vhost.grants.values()).map(shown).collect::<Value>())
}

async fn get(Administrator(caller): Administrator, Path(path): VhostAndUser) -> Answer {
    let (vhost, user) = &path;
    let grant =
        caller.node.cluster.catalog().vhosts().get(vhost).and_then(|found| found.grants.get(user)).map(shown);
    Ok(HttpResponse::Ok().json(grant.ok_or_else(|| missing(vhost, user))?))
}

async fn put(
    Administrator(caller): Administrator,
    Path(path): VhostAndUser,
    crate::web::Body(body): crate::web::Body<65536>,
) -> Answer {
    let ((vhost, user), permissions) = (path, read_body(&body)?);
    Rights::compile(&permissions).map_err(|error| ApiError::BadRequest(error.to_string()))?;
    super::put(&caller.node, Command::SetPermissions { vhost, user, permissions }).await
}

async fn delete(Administrator(caller): Administrator, Path(path): VhostAndUser) -> Answer {
    let (vhost, user) = path;
    let missing = missing(&vhost, &user);
    super::delete(&caller.node, Command::ClearPermissions { vhost, user }, missing).await
}
