use super::*;
use crate::web::*;
use actix_web::HttpResponse;
use postern_cluster::Id;
use postern_cluster::catalog::{Command, Policy, Scope};
use postern_protocol::encoding::{Encode, Encoding};
use postern_protocol::lenient::from_json as read_body;
use postern_protocol::policy::check_definition;
use postern_protocol::{MAX_ARGUMENT_BYTES, Table};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::caller::Administrator;

type VhostAndName = Path<(String, String)>;

#[derive(Deserialize)]
struct Body {
    pattern: String,
    definition: Map<String, Value>,
    #[serde(default)]
    priority: i64,
    #[serde(default, rename = "apply-to")]
    applies_to: Scope,
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/policies", "get policies", list),
        Route::get("/api/policies/{vhost}", "get policies", list_in_vhost),
        Route::get("/api/policies/{vhost}/{name}", "get policies", get),
        Route::put("/api/policies/{vhost}/{name}", "put policies", put),
        Route::delete("/api/policies/{vhost}/{name}", "delete policies", delete),
    ]
}

fn shown((_, Policy { vhost, name, pattern, applies_to, priority, definition }): &(Id, Policy)) -> Value {
    let mut encoded = Vec::new();
    definition.encode(&mut encoded, Encoding::Json);
    let definition: Value = serde_json::from_slice(&encoded).unwrap_or_default();
    json!({
        "vhost": vhost, "name": name, "pattern": pattern, "apply-to": applies_to, "priority": priority,
        "definition": definition,
    })
}

async fn list(Administrator(caller): Administrator) -> Answer {
    let catalog = caller.node.cluster.catalog();
    let policies = catalog.vhosts().values().flat_map(|vhost| vhost.policies.values());
    ok(policies.map(shown).collect::<Value>())
}

async fn list_in_vhost(Administrator(caller): Administrator, Path(vhost): Path<String>) -> Answer {
    let catalog = caller.node.cluster.catalog();
    let found = catalog.vhosts().get(&*vhost).ok_or_else(|| ApiError::no_such("vhost", &vhost))?;
    Ok(HttpResponse::Ok().json(found.policies.values().map(shown).collect::<Value>()))
}

async fn get(Administrator(caller): Administrator, Path(path): VhostAndName) -> Answer {
    let ((vhost, name), catalog) = (&path, caller.node.cluster.catalog());
    let policy = catalog.vhosts().get(vhost).and_then(|found| found.policies.get(name)).map(shown);
    Ok(HttpResponse::Ok().json(policy.ok_or_else(|| ApiError::no_such("policy", name))?))
}

async fn put(
    Administrator(caller): Administrator,
    Path(path): VhostAndName,
    crate::web::Body(body): crate::web::Body<65536>,
) -> Answer {
    let ((vhost, name), Body { pattern, definition, priority, applies_to }) = (path, read_body(&body)?);
    if pattern.len() + json!(definition).to_string().len() > MAX_ARGUMENT_BYTES {
        return Err(ApiError::BadRequest(format!("a policy may take at most {MAX_ARGUMENT_BYTES} bytes")));
    }
    let definition: Table = definition.into_iter().map(|(key, value)| (key, value.into())).collect();
    check_definition(&definition).map_err(|error| ApiError::BadRequest(error.to_string()))?;
    let pattern = pattern
        .try_into()
        .map_err(|error| ApiError::BadRequest(format!("the pattern is not valid: {error}")))?;
    let policy = Policy { vhost, name: new_name(&name)?, pattern, applies_to, priority, definition };
    super::put(&caller.node, Command::PutPolicy(policy)).await
}

async fn delete(Administrator(caller): Administrator, Path(path): VhostAndName) -> Answer {
    let (vhost, name) = path;
    let missing = ApiError::no_such("policy", &name);
    super::delete(&caller.node, Command::DeletePolicy { vhost, name }, missing).await
}
