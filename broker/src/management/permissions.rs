use actix_web::{HttpResponse, web};
use postern_cluster::catalog::{Command, Grant, Permissions};
use serde_json::{Value, json};

use super::caller::Administrator;
use super::{Answer, ApiError, read_body};
use crate::auth::Rights;

type VhostAndUser = web::Path<(String, String)>;

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(web::resource("/api/permissions").get(list))
        .service(web::resource("/api/permissions/{vhost}/{user}").get(get).put(put).delete(delete));
}

fn shown(Grant { vhost, user, permissions: Permissions { configure, write, read }, .. }: &Grant) -> Value {
    json!({ "vhost": vhost, "user": user, "configure": configure, "write": write, "read": read })
}

fn missing(vhost: &str, user: &str) -> ApiError {
    ApiError::NotFound(format!("user {user:?} has no permissions in vhost {vhost:?}"))
}

async fn list(Administrator(caller): Administrator) -> HttpResponse {
    let catalog = caller.node.cluster.catalog();
    HttpResponse::Ok()
        .json(catalog.vhosts().values().flat_map(|vhost| vhost.grants.values()).map(shown).collect::<Value>())
}

async fn get(Administrator(caller): Administrator, path: VhostAndUser) -> Answer {
    let (vhost, user) = &*path;
    let grant =
        caller.node.cluster.catalog().vhosts().get(vhost).and_then(|found| found.grants.get(user)).map(shown);
    Ok(HttpResponse::Ok().json(grant.ok_or_else(|| missing(vhost, user))?))
}

async fn put(Administrator(caller): Administrator, path: VhostAndUser, body: web::Bytes) -> Answer {
    let ((vhost, user), permissions) = (path.into_inner(), read_body(&body)?);
    Rights::compile(&permissions).map_err(|error| ApiError::BadRequest(error.to_string()))?;
    super::put(&caller.node, Command::SetPermissions { vhost, user, permissions }).await
}

async fn delete(Administrator(caller): Administrator, path: VhostAndUser) -> Answer {
    let (vhost, user) = path.into_inner();
    let missing = missing(&vhost, &user);
    super::delete(&caller.node, Command::ClearPermissions { vhost, user }, missing).await
}
