use actix_web::{HttpResponse, web};
use postern_cluster::catalog::Command;
use serde_json::{Value, json};

use super::caller::Administrator;
use super::{Answer, ApiError, new_name};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(web::resource("/api/vhosts").get(list))
        .service(web::resource("/api/vhosts/{name}").get(get).put(put).delete(delete));
}

fn shown(name: &String) -> Value {
    json!({ "name": name })
}

async fn list(Administrator(caller): Administrator) -> HttpResponse {
    HttpResponse::Ok().json(caller.node.cluster.catalog().vhosts().keys().map(shown).collect::<Value>())
}

async fn get(Administrator(caller): Administrator, name: web::Path<String>) -> Answer {
    let exists = caller.node.cluster.catalog().vhosts().contains_key(&*name);
    if exists { Ok(HttpResponse::Ok().json(shown(&name))) } else { Err(ApiError::no_such("vhost", &name)) }
}

async fn put(Administrator(caller): Administrator, name: web::Path<String>) -> Answer {
    let creator = caller.login.is_in_catalog().then_some(caller.login.name);
    super::put(&caller.node, Command::PutVhost { name: new_name(&name)?, creator }).await
}

async fn delete(Administrator(caller): Administrator, name: web::Path<String>) -> Answer {
    super::delete(&caller.node, Command::DeleteVhost(name.clone()), ApiError::no_such("vhost", &name)).await
}
