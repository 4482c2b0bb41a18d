//! The management API, in RabbitMQ's routes and shapes.

mod caller;
mod keys;
mod operator;
mod permissions;
mod policies;
mod users;
mod vhosts;

use std::sync::Arc;

use actix_web::{HttpResponse, web};
use postern_cluster::catalog::{Command, Outcome};
use postern_protocol::{MAX_NAME_CHARS, clean_name};
use schemars::JsonSchema;
use serde::Serialize;

pub use operator::OperatorFile;

use crate::node::Node;
use crate::web::{Answer, ApiError, Route, Site, schema_of};

const SITE: Site = Site {
    title: "Postern management",
    document_path: "/api/openapi.json",
    routes,
    explain_missing: |_| "there is no such route; /api/openapi.json lists them".into(),
    error_body: |error| serde_json::json!(ErrorBody::from(error)),
    error_schema: schema_of::<ErrorBody>,
};

pub struct Management {
    node: Arc<Node>,
    operator: OperatorFile,
}

impl Management {
    pub fn new(node: Arc<Node>, operator: OperatorFile) -> Self {
        Self { node, operator }
    }
}

pub fn mount(management: &web::Data<Management>, config: &mut web::ServiceConfig) {
    SITE.mount(&management.node, config.app_data(management.clone()));
}

fn routes() -> Vec<Route> {
    [users::routes, keys::routes, vhosts::routes, permissions::routes, policies::routes]
        .into_iter()
        .flat_map(|routes| routes())
        .collect()
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
struct ErrorBody {
    error: &'static str,
    reason: String,
}

impl From<&ApiError> for ErrorBody {
    fn from(error: &ApiError) -> Self {
        let code = match error {
            ApiError::Unauthorized(_) | ApiError::Forbidden(_) => "not_authorized",
            ApiError::NotFound(_) => "Object Not Found",
            other => other.kind().1,
        };
        Self { error: code, reason: error.to_string() }
    }
}

fn ok(body: impl Serialize) -> Answer {
    Ok(HttpResponse::Ok().json(body))
}

async fn put(node: &Node, command: Command) -> Answer {
    Ok(match node.cluster.propose(command).await? {
        Outcome::Created(_) => HttpResponse::Created().finish(),
        _ => HttpResponse::NoContent().finish(),
    })
}

async fn delete(node: &Node, command: Command, missing: ApiError) -> Answer {
    match node.cluster.propose(command).await? {
        Outcome::Unchanged => Err(missing),
        _ => Ok(HttpResponse::NoContent().finish()),
    }
}

fn new_name(name: &str) -> Result<String, ApiError> {
    let cleaned = clean_name(name, MAX_NAME_CHARS).map(str::to_owned);
    cleaned.map_err(|error| ApiError::BadRequest(format!("the name {error}")))
}
