use postern_catalog::{Catalog, Command, Policy, Scope};
use postern_protocol::policy::check_definition;
use postern_protocol::{MAX_ARGUMENT_BYTES, QueueArguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::{Caller, InVhost, Named, Policymaker};
use super::input::{Arguments, Fault, in_json, new_name};
use super::{ok, put_answer};
use crate::frontends::web::{Answer, ApiError, Json, Path, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/policies", "List the policies", list).like_rabbitmq(),
        Route::get("/api/policies/{vhost}", "List a vhost's policies", list).like_rabbitmq(),
        Route::get("/api/policies/{vhost}/{name}", "One policy", get).like_rabbitmq(),
        Route::put(
            "/api/policies/{vhost}/{name}",
            "Create or replace a policy",
            put,
        )
        .creates(),
        Route::delete("/api/policies/{vhost}/{name}", "Delete a policy", delete).removes(),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct PolicySpec {
    pattern: String,
    pub definition: Arguments,
    #[serde(default)]
    priority: i64,
    #[serde(default, rename = "apply-to")]
    #[schemars(with = "String")]
    applies_to: Scope,
}

impl PolicySpec {
    pub fn command(self, vhost: String, name: &str) -> Result<Command, Fault> {
        let Self {
            pattern,
            definition: Arguments(definition),
            priority,
            applies_to,
        } = self;
        if pattern.len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Invalid(format!(
                "the pattern must take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        }
        let definition = QueueArguments::tidied(definition, "x-");
        check_definition(&definition).map_err(Fault::invalid)?;
        let pattern = pattern
            .try_into()
            .map_err(|error| Fault::Unsupported(format!("the pattern is not valid: {error}")))?;
        Ok(Command::PutPolicy(Policy {
            vhost,
            name: new_name(name)?,
            pattern,
            applies_to,
            priority,
            definition,
        }))
    }
}

pub fn all(catalog: &Catalog, vhosts: &[String]) -> Vec<Value> {
    let policies = vhosts
        .iter()
        .filter_map(|name| catalog.vhosts().get(name))
        .flat_map(|vhost| vhost.policies.values());
    let shown = |Policy {
                     vhost,
                     name,
                     pattern,
                     applies_to,
                     priority,
                     definition,
                 }: &Policy| {
        json!({
            "vhost": vhost, "name": name, "pattern": pattern, "apply-to": applies_to, "priority": priority,
            "definition": in_json(definition),
        })
    };
    policies.map(|(_, policy)| shown(policy)).collect()
}

async fn list(Policymaker(caller): Policymaker, Path(place): Path<InVhost>) -> Answer {
    let vhosts = caller.vhosts(place)?;
    ok(all(&caller.cluster.catalog(), &vhosts))
}

async fn get(Policymaker(caller): Policymaker, Path(Named { vhost, name }): Path<Named>) -> Answer {
    caller.check_sees(&vhost)?;
    let found = all(&caller.cluster.catalog(), &[vhost])
        .into_iter()
        .find(|policy| policy["name"] == name);
    ok(found.ok_or_else(|| ApiError::no_such("policy", &name))?)
}

/// Seeing a vhost, as the monitoring tag allows, is not enough to change it.
fn check_may_change(caller: &Caller, vhost: &str) -> Result<(), ApiError> {
    if caller.is_administrator() {
        Ok(())
    } else {
        caller.client(vhost).map(drop)
    }
}

async fn put(
    Policymaker(caller): Policymaker,
    Path(Named { vhost, name }): Path<Named>,
    Json(spec): Json<PolicySpec>,
) -> Answer {
    check_may_change(&caller, &vhost)?;
    let detail = format!("{} on {:?}", in_json(&spec.definition.0), spec.pattern);
    let command = spec.command(vhost.clone(), &name)?;
    put_answer(
        caller
            .change(("policy.put", &vhost, &name, detail), command)
            .await?,
    )
}

async fn delete(
    Policymaker(caller): Policymaker,
    Path(Named { vhost, name }): Path<Named>,
) -> Answer {
    check_may_change(&caller, &vhost)?;
    let command = Command::DeletePolicy {
        vhost: vhost.clone(),
        name: name.clone(),
    };
    caller
        .remove(
            "policy",
            ("policy.delete", &vhost, &name, String::new()),
            command,
        )
        .await
}
