//! The one way by which a message's contents reach a person.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::Message;
use postern_protocol::masking::{Contents, MaskedField, Method, Part};
use schemars::JsonSchema;
use serde::Serialize;

use super::{ApiError, Auditor};
use crate::admin::{Browser, Masks};
use crate::session::auth::Login;

pub struct Viewer {
    queue: Arc<Queue>,
    masks: Masks,
    sees_unmasked: bool,
    /// How many covered messages it has shown as they are, and the rules on them.
    unmasked: (usize, BTreeSet<String>),
}

/// What masking rules have to do with a message.
#[derive(Serialize, JsonSchema)]
pub struct Masking {
    /// The values are the real ones, and the read is in the audit trail.
    pub unmasked: bool,
    rules: Vec<String>,
    fields: Vec<AppliedField>,
    /// Why none of the body is shown.
    body_hidden: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct AppliedField {
    #[serde(rename = "in")]
    part: Part,
    name: String,
    method: Method,
    rule: String,
}

impl Viewer {
    pub fn new(Browser { tools, queue }: &Browser, login: &Login) -> Self {
        let catalog = tools.cluster.catalog();
        let (masks, (_, sees_unmasked)) = (
            Masks::of(&catalog, queue),
            login.content_rights(&catalog, queue),
        );
        Self {
            queue: queue.clone(),
            masks,
            sees_unmasked,
            unmasked: Default::default(),
        }
    }

    pub fn view(&mut self, message: &Message) -> (Contents, Option<Masking>) {
        let (mut contents, rules) = (Contents::of(message), self.masks.on_message(message));
        if rules.is_empty() {
            return (contents, None);
        }
        let names: Vec<_> = rules.iter().map(|rule| rule.name.clone()).collect();
        let fields: Vec<_> = rules
            .iter()
            .flat_map(|rule| rule.fields.iter().map(|field| (&rule.name, field)))
            .collect();
        let found = if self.sees_unmasked {
            self.unmasked.0 += 1;
            self.unmasked.1.extend(names.clone());
            vec![true; fields.len()]
        } else {
            contents.mask(&fields.iter().map(|(_, field)| *field).collect::<Vec<_>>())
        };
        let with_paths = fields
            .iter()
            .find(|(_, field)| field.part == Part::Json)
            .filter(|_| contents.is_body_hidden);
        let body_hidden = with_paths.map(|(rule, _)| {
            format!("rule {rule:?} masks JSON paths, and this body is not valid JSON")
        });
        let applied = fields
            .into_iter()
            .zip(found)
            .filter(|(_, is_found)| *is_found)
            .map(|((rule, field), _)| {
                let MaskedField { part, name, method } = field.clone();
                AppliedField {
                    part,
                    name,
                    method,
                    rule: rule.clone(),
                }
            });
        (
            contents,
            Some(Masking {
                unmasked: self.sees_unmasked,
                rules: names,
                fields: applied.collect(),
                body_hidden,
            }),
        )
    }

    /// What was viewed may be sent only if this succeeds.
    pub async fn finish(self, auditor: &Auditor, how: &str) -> Result<(), ApiError> {
        let (count, rules) = self.unmasked;
        if count == 0 {
            return Ok(());
        }
        let detail = format!(
            "{how}: {count} covered by {}",
            Vec::from_iter(rules).join(", ")
        );
        auditor
            .record("read.unmasked", &self.queue.vhost, &self.queue.name, detail)
            .await
    }
}
