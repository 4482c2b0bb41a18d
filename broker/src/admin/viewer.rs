//! The one way by which a message's contents reach a person.

use std::collections::BTreeSet;
use std::sync::Arc;

use postern_catalog::{MaskingRule, Queue};
use postern_protocol::Message;
use postern_protocol::death::LastDeath;
use postern_protocol::filter::Matcher;
use postern_protocol::masking::{Contents, Method, Part};
use postern_queue::Listed;
use schemars::JsonSchema;
use serde::Serialize;

use super::Masks;
use crate::session::{Auditor, Entry, SessionError};

pub struct Viewer {
    queue: Arc<Queue>,
    masks: Arc<Masks>,
    sees_unmasked: bool,
    /// How many covered messages it has shown as they are, and the rules on them.
    unmasked_count: u64,
    unmasked_rules: BTreeSet<String>,
    has_hidden_any: bool,
}

pub struct View {
    pub contents: Contents,
    /// `None` if no rule covers the message.
    pub masking: Option<Masking>,
}

/// What masking rules have to do with a message.
#[derive(Serialize, JsonSchema)]
pub struct Masking {
    /// The values are the real ones, and the read is in the audit trail.
    pub unmasked: bool,
    rules: Vec<String>,
    /// Only those that the message has.
    pub fields: Vec<AppliedField>,
    /// Why none of the body is shown.
    pub body_hidden: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct AppliedField {
    #[serde(rename = "in")]
    pub part: Part,
    pub name: String,
    method: Method,
    rule: String,
}

impl Masking {
    /// Masks `contents`, and says what that has done.
    pub fn apply(rules: &[&MaskingRule], contents: &mut Contents) -> Self {
        let fields = rules
            .iter()
            .flat_map(|rule| rule.fields.iter().map(|field| (&rule.name, field)));
        let fields = Vec::from_iter(fields);
        let found = contents.mask(&Vec::from_iter(fields.iter().map(|(_, field)| *field)));
        let with_paths = fields.iter().find(|(_, field)| field.part == Part::Json);
        let body_hidden = with_paths
            .filter(|_| contents.is_body_hidden)
            .map(|(rule, _)| {
                format!("rule {rule:?} masks JSON paths, and this body is not valid JSON")
            });
        let found = fields.iter().zip(found).filter(|(_, is_found)| *is_found);
        let applied = found.map(|(&(rule, field), _)| AppliedField {
            part: field.part,
            name: field.name.clone(),
            method: field.method,
            rule: rule.clone(),
        });
        Self {
            unmasked: false,
            rules: rules.iter().map(|rule| rule.name.clone()).collect(),
            fields: applied.collect(),
            body_hidden,
        }
    }
}

impl Viewer {
    /// `masks` are those of the queue's vhost. The caller has checked the right to see unmasked.
    pub fn new(queue: Arc<Queue>, masks: Arc<Masks>, sees_unmasked: bool) -> Self {
        Self {
            queue,
            masks,
            sees_unmasked,
            unmasked_count: 0,
            unmasked_rules: BTreeSet::new(),
            has_hidden_any: false,
        }
    }

    pub fn view(&mut self, message: &Message) -> View {
        self.view_with(message, LastDeath::of(message, &self.queue.name))
    }

    /// The message itself, or one with its masked body and headers. `None` if that does not pass the filter.
    pub fn as_message(&mut self, message: Message, filter: Option<&Matcher>) -> Option<Message> {
        if filter.is_none() && self.masks.on_message(&self.queue.name, &message).is_empty() {
            return Some(message);
        }
        let View { contents, masking } = self.view(&message);
        if filter.is_some_and(|filter| !filter.matches(&message, &contents)) {
            return None;
        }
        Some(match masking {
            Some(masking) if !masking.unmasked => contents.into_message(&message),
            _ => message,
        })
    }

    pub fn view_listed(
        &mut self,
        Listed {
            message,
            dead_reason,
            ..
        }: &Listed,
    ) -> View {
        match dead_reason {
            Some(reason) => self.view_with(
                message,
                Some(LastDeath::in_place(message, &self.queue.name, reason)),
            ),
            None => self.view(message),
        }
    }

    fn view_with(&mut self, message: &Message, death: Option<LastDeath>) -> View {
        let mut contents = Contents::of(message);
        contents.death = death;
        let rules = self.masks.on_message(&self.queue.name, message);
        let rules = Vec::from_iter(rules.into_iter().map(|(_, rule)| rule));
        let masking = if rules.is_empty() {
            None
        } else if self.sees_unmasked {
            let masking = Masking::apply(&rules, &mut contents.clone());
            self.unmasked_count += 1;
            self.unmasked_rules.extend(masking.rules.clone());
            Some(Masking {
                unmasked: true,
                body_hidden: None,
                ..masking
            })
        } else {
            let masking = Masking::apply(&rules, &mut contents);
            self.has_hidden_any |= !masking.fields.is_empty() || masking.body_hidden.is_some();
            Some(masking)
        };
        View { contents, masking }
    }

    /// Whether it has left out any value of a message.
    pub fn has_hidden_any(&self) -> bool {
        self.has_hidden_any
    }

    /// What was viewed may be sent only if this succeeds.
    pub async fn finish(self, auditor: &Auditor, how: &str) -> Result<(), SessionError> {
        if self.unmasked_count == 0 {
            return Ok(());
        }
        let rules = Vec::from_iter(self.unmasked_rules).join(", ");
        let detail = format!("{how}: {} covered by {rules}", self.unmasked_count);
        let entry = Entry::new("read.unmasked", &self.queue.vhost, &self.queue.name);
        auditor.record(entry.with(detail)).await
    }
}
