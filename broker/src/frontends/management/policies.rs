//! Policies, which set arguments on the queues and exchanges whose names match.

use postern_catalog::{Catalog, Command, Pattern, Policy, Scope};
use postern_protocol::policy::check_definition;
use postern_protocol::{MAX_ARGUMENT_BYTES, QueueArguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::put_answer;
use super::caller::{Caller, InVhost, Named, Policymaker};
use super::input::{Arguments, in_json, new_name};
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/policies", list).like_rabbitmq("List the policies"),
        Route::get("/api/policies/{vhost}", list).like_rabbitmq("List a vhost's policies"),
        Route::get("/api/policies/{vhost}/{name}", get).like_rabbitmq("One policy"),
        Route::put("/api/policies/{vhost}/{name}", put).creates("Create or replace a policy"),
        Route::delete("/api/policies/{vhost}/{name}", delete).removes("Delete a policy"),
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
        if self.pattern.len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Invalid(format!(
                "the pattern must take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        }
        let definition = QueueArguments::tidied(self.definition.0, "x-");
        check_definition(&definition).map_err(Fault::invalid)?;
        let pattern = Pattern::try_from(self.pattern)
            .map_err(|error| Fault::Unsupported(format!("the pattern is not valid: {error}")))?;
        Ok(Command::PutPolicy(Policy {
            vhost,
            name: new_name(name)?,
            pattern,
            applies_to: self.applies_to,
            priority: self.priority,
            definition,
        }))
    }
}

pub fn all(catalog: &Catalog, vhosts: &[String]) -> Vec<Value> {
    let shown = |policy: &Policy| {
        json!({
            "vhost": policy.vhost, "name": policy.name, "pattern": policy.pattern, "apply-to": policy.applies_to,
            "priority": policy.priority, "definition": in_json(&policy.definition),
        })
    };
    let vhosts = vhosts.iter().filter_map(|name| catalog.vhosts().get(name));
    let policies = vhosts.flat_map(|vhost| vhost.policies.values());
    policies.map(|(_, policy)| shown(policy)).collect()
}

async fn list(caller: Policymaker, place: InVhost) -> Answer {
    let vhosts = caller.vhosts(place)?;
    ok(all(&caller.cluster.catalog(), &vhosts))
}

async fn get(caller: Policymaker, Named { vhost, name }: Named) -> Answer {
    caller.check_sees(&vhost)?;
    let policies = all(&caller.cluster.catalog(), &[vhost]);
    let found = policies.iter().find(|policy| policy["name"] == name);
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
    caller: Policymaker,
    Named { vhost, name }: Named,
    Json(spec): Json<PolicySpec>,
) -> Answer {
    check_may_change(&caller, &vhost)?;
    let detail = format!("{} on {:?}", in_json(&spec.definition.0), spec.pattern);
    let command = spec.command(vhost.clone(), &name)?;
    let entry = Entry::new("policy.put", &vhost, &name).with(detail);
    put_answer(caller.change(entry, command).await?)
}

async fn delete(caller: Policymaker, Named { vhost, name }: Named) -> Answer {
    check_may_change(&caller, &vhost)?;
    let command = Command::DeletePolicy {
        vhost: vhost.clone(),
        name: name.clone(),
    };
    let entry = Entry::new("policy.delete", &vhost, &name);
    caller.remove("policy", entry, command).await
}
