//! The management API: RabbitMQ's routes and shapes, and Postern's own beside them.

mod audit;
mod bindings;
mod caller;
mod connections;
mod definitions;
mod exchanges;
mod grants;
mod health;
mod input;
mod keys;
mod listing;
mod masking;
mod members;
mod messages;
mod moves;
mod operator;
mod overview;
mod permissions;
mod policies;
mod queues;
mod sessions;
mod shovels;
mod users;
mod vhosts;

use std::sync::Arc;

use actix_web::{HttpResponse, web};
use postern_catalog::NodeId;
use postern_catalog::Outcome;
use schemars::JsonSchema;
use serde::Serialize;

pub use operator::OperatorFile;

use crate::frontends::web::{Answer, ApiError, Route, Site, schema_of};
use crate::server::node::Node;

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
    SITE.mount(
        &management.node,
        config
            .app_data(management.clone())
            .configure(crate::frontends::console::routes),
    );
}

fn routes() -> Vec<Route> {
    let resources = [
        sessions::routes,
        overview::routes,
        health::routes,
        members::routes,
        vhosts::routes,
        users::routes,
        permissions::routes,
        keys::routes,
        grants::routes,
        masking::routes,
        audit::routes,
        policies::routes,
        queues::routes,
        exchanges::routes,
        bindings::routes,
        connections::routes,
        messages::routes,
        moves::routes,
        shovels::routes,
        definitions::routes,
    ];
    resources.into_iter().flat_map(|routes| routes()).collect()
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
        Self {
            error: code,
            reason: error.to_string(),
        }
    }
}

impl Route {
    /// It answers with JSON in RabbitMQ's shape, which the document does not spell out.
    fn like_rabbitmq(self) -> Self {
        self.answers::<serde_json::Value>(200, "In RabbitMQ's shape")
    }

    fn creates(self) -> Self {
        self.or(201, "Created").or(204, "It was there")
    }

    fn removes(self) -> Self {
        self.or(204, "Done").or(404, "It is not there")
    }
}

fn ok(body: impl Serialize) -> Answer {
    Ok(HttpResponse::Ok().json(body))
}

fn no_content() -> Answer {
    Ok(HttpResponse::NoContent().finish())
}

fn created_if(is_new: bool) -> Answer {
    if is_new {
        Ok(HttpResponse::Created().finish())
    } else {
        no_content()
    }
}

fn put_answer(outcome: Outcome) -> Answer {
    created_if(matches!(outcome, Outcome::Created(_)))
}

fn node_name(node: NodeId) -> String {
    format!("postern@{node}")
}
