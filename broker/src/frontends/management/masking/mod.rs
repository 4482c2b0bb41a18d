//! The rules that mask parts of messages from whoever looks at them.

mod coverage;
mod spec;
mod trial;

use coverage::Coverage;
use postern_catalog::{Catalog, Command, MaskingRule, Subject};
use serde_json::{Value, json};
pub use spec::RuleSpec;

use super::answer::put_answer;
use super::caller::{Administrator, Named};
use super::conditions::{Details, with_etag};
use crate::admin::Entry;
use crate::frontends::web::{Answer, ApiError, Json, Query, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/masking-rules", list)
            .summary("List the masking rules")
            .answers::<Vec<RuleSpec>>(
                200,
                "Each with its vhost and name, and with details its coverage",
            ),
        Route::get("/api/masking-rules/{vhost}/{name}", get)
            .summary("Get one masking rule")
            .answers::<RuleSpec>(200, "As it is listed"),
        Route::put("/api/masking-rules/{vhost}/{name}", put)
            .creates("Create or replace a masking rule")
            .conditional(),
        Route::delete("/api/masking-rules/{vhost}/{name}", delete)
            .removes("Delete a masking rule")
            .conditional(),
        trial::route(),
    ]
}

fn shown(catalog: &Catalog, rule: &MaskingRule, details: Details) -> Value {
    let coverage = || json!({ "coverage": Coverage::of(catalog, rule) });
    details.add_to(
        json!(rule),
        catalog,
        Subject::MaskingRule(&rule.vhost, &rule.name),
        coverage,
    )
}

async fn list(caller: Administrator, Query(details): Query<Details>) -> Answer {
    let catalog = caller.cluster.catalog();
    ok(Value::from_iter(
        catalog
            .masking_rules()
            .values()
            .map(|rule| shown(&catalog, rule, details)),
    ))
}

async fn get(
    caller: Administrator,
    Named { vhost, name }: Named,
    Query(details): Query<Details>,
) -> Answer {
    let catalog = caller.cluster.catalog();
    let (_, rule) = catalog
        .masking_rule_named(&vhost, &name)
        .ok_or_else(|| ApiError::no_such("masking rule", &name))?;
    with_etag(
        shown(&catalog, rule, details),
        &catalog,
        Subject::MaskingRule(&vhost, &name),
    )
}

async fn put(
    caller: Administrator,
    Named { vhost, name }: Named,
    Json(spec): Json<RuleSpec>,
) -> Answer {
    let command = Command::PutMaskingRule(spec.rule(vhost, &name)?);
    put_answer(caller.change_access(command).await?)
}

async fn delete(caller: Administrator, Named { vhost, name }: Named) -> Answer {
    let command = match caller.cluster.catalog().masking_rule_named(&vhost, &name) {
        Some((id, _)) => Command::Remove(id),
        None => return Err(ApiError::no_such("masking rule", &name)),
    };
    let entry = Entry::new("rule.delete", &vhost, &name);
    caller.remove("masking rule", entry, command).await
}
