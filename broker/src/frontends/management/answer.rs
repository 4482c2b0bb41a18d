//! What many answers have in common, in the form that RabbitMQ gives it.

use actix_web::HttpResponse;
use postern_catalog::{NodeId, Outcome};

use crate::frontends::web::Answer;

/// The release whose API and file format these routes follow.
pub const RABBITMQ_VERSION: &str = "4.2.0";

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

pub fn node_name(node: NodeId) -> String {
    format!("postern@{node}")
}
