//! What many answers have in common, in the form that RabbitMQ gives it.

use actix_web::HttpResponse;
use postern_catalog::{NodeId, Outcome};
use serde_json::Value;

use crate::frontends::web::Answer;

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
