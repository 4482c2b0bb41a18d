//! The rules that mask parts of messages from whoever looks at them.

use postern_catalog::{Catalog, Command, MaskingRule};
use postern_protocol::masking::MaskedField;
use postern_protocol::{DEFAULT_EXCHANGE, MAX_ARGUMENT_BYTES};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answer::put_answer;
use super::caller::{Administrator, Named};
use super::input::new_name;
use crate::admin::{Entry, Fault};
use crate::frontends::web::{Answer, ApiError, Json, Route, ok};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/masking-rules", list)
            .summary("List the masking rules")
            .answers::<Vec<Rule>>(200, "All of them"),
        Route::put("/api/masking-rules/{vhost}/{name}", put)
            .creates("Create or replace a masking rule"),
        Route::delete("/api/masking-rules/{vhost}/{name}", delete).removes("Delete a masking rule"),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    /// These two are allowed so that a rule can be sent as it was listed.
    #[serde(default, rename = "vhost", skip_serializing)]
    #[schemars(skip)]
    _vhost: IgnoredAny,
    #[serde(default, rename = "name", skip_serializing)]
    #[schemars(skip)]
    _name: IgnoredAny,
    /// Names, in which `*` stands for any text.
    #[serde(default)]
    queues: Vec<String>,
    /// Covers whatever is bound to it at the moment of a read.
    exchange: Option<String>,
    fields: Vec<MaskedField>,
}

#[derive(Serialize, JsonSchema)]
pub struct Rule {
    pub vhost: String,
    name: String,
    #[serde(flatten)]
    spec: RuleSpec,
}

impl RuleSpec {
    pub fn command(self, vhost: String, name: &str) -> Result<Command, Fault> {
        if json!(self).to_string().len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Invalid(format!(
                "a rule may take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        } else if self.fields.is_empty() || (self.queues.is_empty() && self.exchange.is_none()) {
            return Err(Fault::invalid(
                "a rule needs queues or an exchange, and at least one field",
            ));
        } else if let Some("" | DEFAULT_EXCHANGE) = self.exchange.as_deref().map(str::trim) {
            return Err(Fault::invalid(
                "every queue is bound to the default exchange, so give the queue \"*\" instead",
            ));
        }
        // A stray space would leave a rule that covers nothing. A name that really has one is matched by `*`.
        let queues = self.queues.iter().map(|queue| new_name(queue));
        let queues = queues.collect::<Result<_, _>>()?;
        let exchange = self.exchange.as_deref().map(new_name).transpose()?;
        let fields = self.fields.into_iter().map(MaskedField::checked);
        let fields = fields.collect::<Result<_, _>>().map_err(Fault::Invalid)?;
        Ok(Command::PutMaskingRule(MaskingRule {
            vhost,
            name: new_name(name)?,
            queues,
            exchange,
            fields,
        }))
    }
}

pub fn all(catalog: &Catalog) -> Vec<Rule> {
    let shown = |rule: MaskingRule| Rule {
        vhost: rule.vhost,
        name: rule.name,
        spec: RuleSpec {
            _vhost: IgnoredAny,
            _name: IgnoredAny,
            queues: rule.queues,
            exchange: rule.exchange,
            fields: rule.fields,
        },
    };
    let rules = catalog.masking_rules().values();
    rules.cloned().map(shown).collect()
}

async fn list(caller: Administrator) -> Answer {
    ok(all(&caller.cluster.catalog()))
}

async fn put(
    caller: Administrator,
    Named { vhost, name }: Named,
    Json(spec): Json<RuleSpec>,
) -> Answer {
    put_answer(caller.change_access(spec.command(vhost, &name)?).await?)
}

async fn delete(caller: Administrator, Named { vhost, name }: Named) -> Answer {
    let command = match caller.cluster.catalog().masking_rule_named(&vhost, &name) {
        Some((id, _)) => Command::Remove(id),
        None => return Err(ApiError::no_such("masking rule", &name)),
    };
    let entry = Entry::new("rule.delete", &vhost, &name);
    caller.remove("masking rule", entry, command).await
}
