//! Conditional requests, by which creating never overwrites and a stale edit changes nothing.

use actix_web::HttpResponse;
use actix_web::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use postern_catalog::{Catalog, Command, Record, Refusal, Subject};
use postern_cluster::ProposeError;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::answer::add_fields;
use crate::frontends::web::{Answer, ApiError, Incoming};

/// The values of `If-Match` and `If-None-Match`.
pub struct Preconditions {
    must_match: Option<String>,
    must_not_match: Option<String>,
}

impl Preconditions {
    pub fn of(incoming: &Incoming) -> Self {
        let header = |name| {
            Some(String::from_utf8_lossy(incoming.request.headers().get(name)?.as_bytes()).into())
        };
        Self {
            must_match: header(IF_MATCH),
            must_not_match: header(IF_NONE_MATCH),
        }
    }

    /// Checks them, and makes the command depend on the object's staying as it is now.
    pub fn bind(&self, catalog: &Catalog, command: Command) -> Result<Command, ApiError> {
        if self.must_match.is_none() && self.must_not_match.is_none() {
            return Ok(command);
        }
        let subject = catalog.subject_of(&command);
        let subject = subject.ok_or(ProposeError::Refused(Refusal::Gone))?;
        let record = catalog.record_of(subject);
        let etag = record.as_ref().map(etag);
        let names_it = |list: &String| etag.as_ref().is_some_and(|etag| lists(list, etag));
        let refusal = match (
            self.must_match.as_ref().map(names_it),
            self.must_not_match.as_ref().map(names_it),
        ) {
            (Some(false), _) if record.is_none() => Refusal::Gone,
            (Some(false), _) => Refusal::Changed,
            (_, Some(true)) => Refusal::Exists,
            _ => return Ok(Command::If(record.map(Box::new), Box::new(command))),
        };
        Err(failed(&describe(subject), &refusal))
    }

    /// For a queue or an exchange, which no declaration changes.
    pub fn check_declaration(&self, kind: &str, name: &str, is_new: bool) -> Result<(), ApiError> {
        match (
            &self.must_match,
            self.must_not_match.as_deref().map(str::trim),
        ) {
            (None, Some("*")) if !is_new => {
                Err(failed(&format!("{kind} {name:?}"), &Refusal::Exists))
            }
            (None, None | Some("*")) => Ok(()),
            _ => Err(ApiError::BadRequest(format!(
                "a {kind} has no etag, so the only supported precondition is If-None-Match: *"
            ))),
        }
    }
}

/// Tools compare what is listed with what they would put, so a plain list has only RabbitMQ's fields.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Details {
    /// Add each object's `etag`, and what else Postern can say of it.
    details: bool,
}

impl Details {
    /// `more` gives an object with the fields to add beside the etag.
    pub fn add_to(
        self,
        mut shown: Value,
        catalog: &Catalog,
        subject: Subject<'_>,
        more: impl FnOnce() -> Value,
    ) -> Value {
        if self.details {
            shown["etag"] = catalog.record_of(subject).as_ref().map(etag).into();
            add_fields(&mut shown, more());
        }
        shown
    }
}

/// The answer for one object.
pub fn with_etag(shown: Value, catalog: &Catalog, subject: Subject<'_>) -> Answer {
    let mut response = HttpResponse::Ok();
    if let Some(record) = catalog.record_of(subject) {
        response.insert_header((ETAG, etag(&record)));
    }
    Ok(response.json(shown))
}

fn etag(record: &Record) -> String {
    let digest = Sha256::digest(rmp_serde::to_vec(record).unwrap_or_default());
    format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&digest[..12]))
}

/// A shell takes the quotes off what people type.
fn lists(header: &str, etag: &str) -> bool {
    let mut listed = header.split(',').map(|each| each.trim().trim_matches('"'));
    listed.any(|each| each == "*" || each == etag.trim_matches('"'))
}

fn failed(object: &str, refusal: &Refusal) -> ApiError {
    ApiError::PreconditionFailed(format!("nothing was done to {object}: {refusal}"))
}

fn describe(subject: Subject<'_>) -> String {
    match subject {
        Subject::User(name) => format!("user {name:?}"),
        Subject::Vhost(name) => format!("vhost {name:?}"),
        Subject::Permission(vhost, user) => {
            format!("the permission of user {user:?} in vhost {vhost:?}")
        }
        Subject::Policy(_, name) => format!("policy {name:?}"),
        Subject::OperatorPolicy(_, name) => format!("operator policy {name:?}"),
        Subject::MaskingRule(_, name) => format!("masking rule {name:?}"),
        Subject::Schedule(_, name) => format!("schedule {name:?}"),
    }
}
