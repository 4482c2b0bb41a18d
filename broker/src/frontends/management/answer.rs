//! What many answers have in common, in the form that RabbitMQ gives it.

use actix_web::HttpResponse;
use postern_catalog::{NodeId, Outcome};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::frontends::web::{Answer, ApiError};

/// How many of the queues that something covers are named.
pub const MOST_LISTED: usize = 20;

pub fn no_content() -> Answer {
    Ok(HttpResponse::NoContent().finish())
}

pub fn created_if(is_new: bool) -> Answer {
    if is_new {
        Ok(HttpResponse::Created().finish())
    } else {
        no_content()
    }
}

pub fn put_answer(outcome: Outcome) -> Answer {
    created_if(matches!(outcome, Outcome::Created(_)))
}

/// For an object.
pub fn add_fields(shown: &mut Value, more: Value) {
    if let (Value::Object(fields), Value::Object(more)) = (shown, more) {
        fields.extend(more);
    }
}

pub fn node_name(node: NodeId) -> String {
    format!("postern@{node}")
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody {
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
