//! HTTP messaging, in TinyMQ's routes, as a translation onto a session's client.

mod answer;
mod caller;
mod consume;
mod groups;
mod large_answer;
mod peek;
mod publish;
mod queues;
mod schedules;
mod server;
mod settle;
mod status;
mod watching;
mod webhooks;

use schemars::JsonSchema;
use serde::Serialize;
pub use server::{HttpResources, serve};

use crate::frontends::web::{ApiError, Route, Site, schema_of};

/// TinyMQ's routes that Postern lacks, by how their paths start.
const NOT_OFFERED: [(&str, &str); 2] = [
    (
        "/dashboard",
        "the console is at this node's management_addr",
    ),
    ("/metrics", "metrics are at this node's metrics_addr"),
];

const SITE: Site = Site {
    title: "Postern HTTP messaging",
    document_path: "/openapi.json",
    routes,
    explain_missing,
    error_body: |error| serde_json::json!(ErrorBody::from(error)),
    error_schema: schema_of::<ErrorBody>,
    is_like_rabbitmq: false,
};

fn routes() -> Vec<Route> {
    let resources = [
        publish::routes,
        consume::routes,
        peek::routes,
        settle::routes,
        groups::routes,
        queues::routes,
        schedules::routes,
        watching::routes,
        webhooks::routes,
        status::routes,
    ];
    resources.into_iter().flat_map(|routes| routes()).collect()
}

fn explain_missing(path: &str) -> String {
    let mut known = NOT_OFFERED.into_iter();
    match known.find(|(start, _)| path.starts_with(start)) {
        Some((_, cause)) => cause.to_owned(),
        None => "there is no such route; /openapi.json lists them".to_owned(),
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
struct ErrorBody {
    /// Always `error`.
    status: &'static str,
    code: &'static str,
    message: String,
}

impl From<&ApiError> for ErrorBody {
    fn from(error: &ApiError) -> Self {
        Self {
            status: "error",
            code: error.kind().1,
            message: error.to_string(),
        }
    }
}
