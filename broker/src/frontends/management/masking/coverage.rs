//! Which queues a masking rule covers, and which of its parts cover none.

use postern_catalog::{Catalog, MaskingRule, matches_with_wildcards};
use schemars::JsonSchema;
use serde::Serialize;

use crate::frontends::management::answer::MOST_LISTED;

#[derive(Serialize, JsonSchema)]
pub struct Coverage {
    queue_count: usize,
    /// The first 20.
    pub queues: Vec<String>,
    /// The first 20 that it covers only because it once did.
    former_queues: Vec<String>,
    warnings: Vec<String>,
}

impl Coverage {
    pub fn of(catalog: &Catalog, rule: &MaskingRule) -> Self {
        let mut covered = catalog.queues_covered_by(rule);
        covered.retain(|name| catalog.queue_named(&rule.vhost, name).is_some());
        let reached = catalog.queues_reached_by(rule);
        let unmatched = rule.queues.iter().filter(|wanted| {
            !covered
                .iter()
                .any(|name| matches_with_wildcards(wanted.split('*'), name))
        });
        let mut warnings =
            Vec::from_iter(unmatched.map(|wanted| format!("No queue matches {wanted:?} now.")));
        warnings.extend(rule.exchange.as_ref().and_then(|name| {
            match catalog.exchange(&rule.vhost, name) {
                None => Some(format!(
                    "There is no exchange {name:?} in vhost {:?}.",
                    rule.vhost
                )),
                Some(bound) => bound
                    .bindings
                    .is_empty()
                    .then(|| format!("Exchange {name:?} has no bindings.")),
            }
        }));
        Self {
            queue_count: covered.len(),
            former_queues: covered
                .difference(&reached)
                .take(MOST_LISTED)
                .cloned()
                .collect(),
            queues: covered.into_iter().take(MOST_LISTED).collect(),
            warnings,
        }
    }
}
