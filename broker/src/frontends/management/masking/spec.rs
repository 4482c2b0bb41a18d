//! A masking rule as a request or a definitions file gives it.

use postern_catalog::MaskingRule;
use postern_protocol::masking::MaskedField;
use postern_protocol::{DEFAULT_EXCHANGE, MAX_ARGUMENT_BYTES};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::admin::Fault;
use crate::frontends::management::input::new_name;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSpec {
    /// These four are allowed so that a rule can be sent as it was listed.
    #[serde(rename = "vhost", skip_serializing)]
    #[schemars(skip)]
    _vhost: IgnoredAny,
    #[serde(rename = "name", skip_serializing)]
    #[schemars(skip)]
    _name: IgnoredAny,
    #[serde(rename = "etag", skip_serializing)]
    #[schemars(skip)]
    _etag: IgnoredAny,
    #[serde(rename = "coverage", skip_serializing)]
    #[schemars(skip)]
    _coverage: IgnoredAny,
    /// Names, in which `*` stands for any text.
    queues: Vec<String>,
    /// Covers whatever is bound to it, or has been since the rule was made.
    exchange: Option<String>,
    fields: Vec<MaskedField>,
}

impl RuleSpec {
    pub fn new(queues: Vec<String>, exchange: Option<String>, fields: Vec<MaskedField>) -> Self {
        Self {
            queues,
            exchange,
            fields,
            ..Self::default()
        }
    }

    pub fn rule(self, vhost: String, name: &str) -> Result<MaskingRule, Fault> {
        if self.fields.is_empty() || (self.queues.is_empty() && self.exchange.is_none()) {
            return Err(Fault::invalid(
                "a rule needs queues or an exchange, and at least one field",
            ));
        }
        self.draft(vhost, name)
    }

    /// The same, but it may be incomplete.
    pub fn draft(self, vhost: String, name: &str) -> Result<MaskingRule, Fault> {
        if json!(self).to_string().len() > MAX_ARGUMENT_BYTES {
            return Err(Fault::Invalid(format!(
                "a rule may take at most {MAX_ARGUMENT_BYTES} bytes"
            )));
        } else if let Some("" | DEFAULT_EXCHANGE) = self.exchange.as_deref().map(str::trim) {
            return Err(Fault::invalid(
                "every queue is bound to the default exchange, so give the queue \"*\" instead",
            ));
        }
        // A stray space would leave a rule that covers nothing. A name that really has one is matched by `*`.
        let queues = self.queues.iter().map(|queue| new_name(queue));
        let fields = self.fields.into_iter().map(MaskedField::checked);
        Ok(MaskingRule {
            vhost,
            name: new_name(name)?,
            queues: queues.collect::<Result<_, _>>()?,
            exchange: self.exchange.as_deref().map(new_name).transpose()?,
            fields: fields.collect::<Result<_, _>>().map_err(Fault::Invalid)?,
        })
    }
}
