//! The management API, in RabbitMQ's routes and shapes.

mod caller;
mod error;
mod operator;
mod permissions;
mod policies;
mod users;
mod vhosts;

use std::sync::Arc;

use actix_web::{HttpResponse, web};
use postern_cluster::catalog::{Command, Outcome};
use postern_protocol::{MAX_NAME_CHARS, clean_name};
use serde::de::DeserializeOwned;

use error::ApiError;
pub use operator::OperatorFile;

use crate::node::Node;

const MAX_BODY_BYTES: usize = 64 << 10;

type Answer = Result<HttpResponse, ApiError>;

pub struct Management {
    pub node: Arc<Node>,
    pub operator: OperatorFile,
}

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .app_data(web::PayloadConfig::new(MAX_BODY_BYTES))
        .configure(users::routes)
        .configure(vhosts::routes)
        .configure(permissions::routes)
        .configure(policies::routes)
        .default_service(web::to(async || Answer::Err(ApiError::NotFound("there is no such route".into()))));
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

/// Reads JSON whatever the content type, with or without a byte-order mark.
fn read_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body)
        .map_err(|error| ApiError::BadRequest(format!("the body cannot be read: {error}")))
}
