//! The one way by which a message's contents reach a person.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_catalog::Queue;
use postern_protocol::Message;
use postern_protocol::masking::{Contents, Method, Part};
use schemars::JsonSchema;
use serde::Serialize;

use super::{AdminError, Auditor, Browser, Entry, Masks};
use crate::session::auth::Login;

pub struct Viewer {
    queue: Arc<Queue>,
    masks: Masks,
    sees_unmasked: bool,
    /// How many covered messages it has shown as they are, and the rules on them.
    unmasked_count: usize,
    unmasked_rules: BTreeSet<String>,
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
    pub fn new(browser: &Browser, login: &Login) -> Self {
        let catalog = browser.tools.cluster.catalog();
        let (_, sees_unmasked) = login.content_rights(&catalog, &browser.queue);
        Self {
            queue: browser.queue.clone(),
            masks: Masks::of(&catalog, &browser.queue),
            sees_unmasked,
            unmasked_count: 0,
            unmasked_rules: BTreeSet::new(),
        }
    }

    pub fn view(&mut self, message: &Message) -> (Contents, Option<Masking>) {
        let mut contents = Contents::of(message);
        let rules = self.masks.on_message(message);
        if rules.is_empty() {
            return (contents, None);
        }
        let names: Vec<_> = rules.iter().map(|rule| rule.name.clone()).collect();
        let fields: Vec<_> = rules
            .iter()
            .flat_map(|rule| rule.fields.iter().map(|field| (&rule.name, field)))
            .collect();
        let found = if self.sees_unmasked {
            self.unmasked_count += 1;
            self.unmasked_rules.extend(names.clone());
            vec![true; fields.len()]
        } else {
            contents.mask(&fields.iter().map(|(_, field)| *field).collect::<Vec<_>>())
        };
        let with_paths = fields.iter().find(|(_, field)| field.part == Part::Json);
        let with_paths = with_paths.filter(|_| contents.is_body_hidden);
        let body_hidden = with_paths.map(|(rule, _)| {
            format!("rule {rule:?} masks JSON paths, and this body is not valid JSON")
        });
        let found = fields.iter().zip(found).filter(|(_, is_found)| *is_found);
        let applied = found.map(|(&(rule, field), _)| AppliedField {
            part: field.part,
            name: field.name.clone(),
            method: field.method,
            rule: rule.clone(),
        });
        let masking = Masking {
            unmasked: self.sees_unmasked,
            rules: names,
            fields: applied.collect(),
            body_hidden,
        };
        (contents, Some(masking))
    }

    /// What was viewed may be sent only if this succeeds.
    pub async fn finish(self, auditor: &Auditor, how: &str) -> Result<(), AdminError> {
        if self.unmasked_count == 0 {
            return Ok(());
        }
        let rules = Vec::from_iter(self.unmasked_rules).join(", ");
        let detail = format!("{how}: {} covered by {rules}", self.unmasked_count);
        let entry = Entry::new("read.unmasked", &self.queue.vhost, &self.queue.name);
        auditor.record(entry.with(detail)).await
    }
}
