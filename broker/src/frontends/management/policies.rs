//! Policies, which set arguments on the queues and exchanges whose names match.

use postern_catalog::{Catalog, Command, Pattern, Policy, Scope, Subject};
use postern_protocol::policy::{OPERATOR_KEYS, check_definition};
use postern_protocol::{MAX_ARGUMENT_BYTES, QueueArguments};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::put_answer;
use super::caller::{Caller, InVhost, Named, Policymaker};
use super::conditions::{Details, with_etag};
use super::input::{Arguments, in_json, new_name};
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Extract, Incoming, Json, Query, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/policies", list).like_rabbitmq("List the policies"),
        Route::get("/api/policies/{vhost}", list).like_rabbitmq("List a vhost's policies"),
        Route::get("/api/policies/{vhost}/{name}", get).like_rabbitmq("Get one policy"),
        Route::put("/api/policies/{vhost}/{name}", put)
            .creates("Create or replace a policy")
            .conditional(),
        Route::delete("/api/policies/{vhost}/{name}", delete)
            .removes("Delete a policy")
            .conditional(),
        Route::get("/api/operator-policies", list).like_rabbitmq("List the operator policies"),
        Route::get("/api/operator-policies/{vhost}", list)
            .like_rabbitmq("List a vhost's operator policies"),
        Route::get("/api/operator-policies/{vhost}/{name}", get)
            .like_rabbitmq("Get one operator policy"),
        Route::put("/api/operator-policies/{vhost}/{name}", put)
            .creates("Create or replace an operator policy, which needs the administrator tag")
            .conditional(),
        Route::delete("/api/operator-policies/{vhost}/{name}", delete)
            .removes("Delete an operator policy, which needs the administrator tag")
            .conditional(),
    ]
}

/// Whose policies a request is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Policymaker,
    /// These cap what a queue's arguments and its other policy allow.
    Operator,
}

impl Extract for Author {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let is_operator = incoming
            .request
            .match_pattern()
            .is_some_and(|route| route.starts_with("/api/operator-"));
        Ok(if is_operator {
            Self::Operator
        } else {
            Self::Policymaker
        })
    }
}

impl Author {
    fn subject(self, policy: &Policy) -> Subject<'_> {
        match self {
            Self::Policymaker => Subject::Policy(&policy.vhost, &policy.name),
            Self::Operator => Subject::OperatorPolicy(&policy.vhost, &policy.name),
        }
    }

    /// As the audit trail names it.
    fn action(self, verb: &str) -> String {
        format!("{}.{verb}", ["policy", "operator-policy"][self as usize])
    }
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
    pub fn command(self, author: Author, vhost: String, name: &str) -> Result<Command, Fault> {
        if self.pattern.len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Invalid(format!(
                "the pattern must take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        }
        let definition = QueueArguments::tidied(self.definition.0, "x-");
        check_definition(&definition).map_err(Fault::invalid)?;
        let beyond = definition
            .keys()
            .find(|key| !OPERATOR_KEYS.contains(&key.as_str()));
        if let Some(key) = beyond.filter(|_| author == Author::Operator) {
            return Err(Fault::Unsupported(format!(
                "an operator policy cannot set {key:?}; it can set {}",
                OPERATOR_KEYS.join(", ")
            )));
        }
        let command = match author {
            Author::Policymaker => Command::PutPolicy,
            Author::Operator => Command::PutOperatorPolicy,
        };
        let pattern = Pattern::try_from(self.pattern)
            .map_err(|error| Fault::Invalid(format!("the pattern is not valid: {error}")))?;
        Ok(command(Policy {
            vhost,
            name: new_name(name)?,
            pattern,
            applies_to: self.applies_to,
            priority: self.priority,
            definition,
        }))
    }
}

fn policies<'a>(
    author: Author,
    catalog: &'a Catalog,
    vhosts: &[String],
) -> impl Iterator<Item = &'a Policy> {
    let vhosts = vhosts.iter().filter_map(|name| catalog.vhosts().get(name));
    let policies = vhosts.flat_map(move |vhost| match author {
        Author::Policymaker => vhost.policies.values(),
        Author::Operator => vhost.operator_policies.values(),
    });
    policies.map(|(_, policy)| policy)
}

fn definition(policy: &Policy) -> Value {
    json!({
        "vhost": policy.vhost,
        "name": policy.name,
        "pattern": policy.pattern,
        "apply-to": policy.applies_to,
        "priority": policy.priority,
        "definition": in_json(&policy.definition),
    })
}

pub fn all(author: Author, catalog: &Catalog, vhosts: &[String]) -> Vec<Value> {
    policies(author, catalog, vhosts).map(definition).collect()
}

fn shown(author: Author, catalog: &Catalog, policy: &Policy, details: Details) -> Value {
    let warnings = || json!({ "warnings": warning_about(catalog, policy).as_slice() });
    details.add_to(
        definition(policy),
        catalog,
        author.subject(policy),
        warnings,
    )
}

fn warning_about(catalog: &Catalog, policy: &Policy) -> Option<String> {
    let name = policy.definition.get("dead-letter-exchange")?.as_text()?;
    let is_missing = !name.is_empty() && catalog.exchange(&policy.vhost, name).is_none();
    is_missing.then(|| {
        format!("Its dead-letter exchange {name:?} does not exist, so dead letters are dropped.")
    })
}

async fn list(
    caller: Policymaker,
    author: Author,
    place: InVhost,
    Query(details): Query<Details>,
) -> Answer {
    let vhosts = caller.vhosts(place)?;
    let catalog = caller.cluster.catalog();
    ok(Value::from_iter(
        policies(author, &catalog, &vhosts).map(|policy| shown(author, &catalog, policy, details)),
    ))
}

async fn get(
    caller: Policymaker,
    author: Author,
    Named { vhost, name }: Named,
    Query(details): Query<Details>,
) -> Answer {
    caller.check_sees(&vhost)?;
    let catalog = caller.cluster.catalog();
    let found = policies(author, &catalog, &[vhost]).find(|policy| policy.name == name);
    let policy = found.ok_or_else(|| ApiError::no_such("policy", &name))?;
    with_etag(
        shown(author, &catalog, policy, details),
        &catalog,
        author.subject(policy),
    )
}

/// Seeing a vhost, as the monitoring tag allows, is not enough to change it.
fn check_may_change(caller: &Caller, author: Author, vhost: &str) -> Result<(), ApiError> {
    match author {
        _ if caller.is_administrator() => caller.check_sees(vhost),
        Author::Policymaker => caller.client(vhost).map(drop),
        Author::Operator => Err(ApiError::Forbidden(
            "this needs a user with the administrator tag".into(),
        )),
    }
}

async fn put(
    caller: Policymaker,
    author: Author,
    Named { vhost, name }: Named,
    Json(spec): Json<PolicySpec>,
) -> Answer {
    check_may_change(&caller, author, &vhost)?;
    let detail = format!("{} on {:?}", in_json(&spec.definition.0), spec.pattern);
    let command = spec.command(author, vhost.clone(), &name)?;
    let action = author.action("put");
    put_answer(
        caller
            .change(Entry::new(&action, &vhost, &name).with(detail), command)
            .await?,
    )
}

async fn delete(caller: Policymaker, author: Author, named: Named) -> Answer {
    check_may_change(&caller, author, &named.vhost)?;
    let (vhost, name) = (named.vhost.clone(), named.name.clone());
    let command = match author {
        Author::Policymaker => Command::DeletePolicy { vhost, name },
        Author::Operator => Command::DeleteOperatorPolicy { vhost, name },
    };
    let action = author.action("delete");
    caller
        .remove(
            "policy",
            Entry::new(&action, &named.vhost, &named.name),
            command,
        )
        .await
}
