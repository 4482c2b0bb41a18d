//! Who a client has proved to be.

use std::sync::Arc;

use postern_catalog::{
    ADMINISTRATOR_TAG, Catalog, ContentGrant, IMPERSONATOR_TAG, Id, KeyHash, Queue, User,
};
use postern_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::oauth::CurrentToken;

pub(super) const LOCAL_GUEST: &str = "guest";

#[derive(Clone)]
pub struct Login {
    pub name: String,
    pub(super) source: Source,
    /// An MQTT client's, for `{client_id}` in topic permissions.
    pub(super) client_id: Option<Arc<str>>,
}

/// What a user may see of a queue's messages. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Right")]
pub enum ContentRight {
    #[serde(rename = "messages.browse")]
    Browse,
    #[serde(rename = "messages.read")]
    Read,
    #[serde(rename = "messages.read.unmasked")]
    ReadUnmasked,
}

impl ContentRight {
    pub fn of(grant: &ContentGrant) -> Self {
        match (grant.is_only_to_browse, grant.is_unmasked) {
            (true, _) => Self::Browse,
            (false, false) => Self::Read,
            (false, true) => Self::ReadUnmasked,
        }
    }

    pub fn name(self) -> &'static str {
        ["messages.browse", "messages.read", "messages.read.unmasked"][self as usize]
    }
}

/// Where its rights come from.
#[derive(Clone)]
pub(super) enum Source {
    /// Access to the node's machine, which gives every right.
    Machine,
    Catalog {
        /// Tells the user from a later one of the same name.
        user: Id,
        /// The login holds only while this key does.
        key: Option<KeyHash>,
    },
    Token(Arc<CurrentToken>),
}

impl Login {
    /// Someone who can read the node's data directory.
    pub fn operator() -> Self {
        Self::new("(operator)", Source::Machine)
    }

    pub fn local_guest() -> Self {
        Self::new(LOCAL_GUEST, Source::Machine)
    }

    pub(super) fn of_user(user: &User, key: Option<KeyHash>) -> Self {
        Self::new(&user.name, Source::Catalog { user: user.id, key })
    }

    pub(super) fn new(name: &str, source: Source) -> Self {
        Self {
            name: name.to_owned(),
            source,
            client_id: None,
        }
    }

    pub fn is_of_mqtt(&self) -> bool {
        self.client_id.is_some()
    }

    pub fn with_client_id(self, id: &str) -> Self {
        Self {
            client_id: Some(id.into()),
            ..self
        }
    }

    /// `None` unless the user is in the catalog.
    pub fn user_id(&self) -> Option<Id> {
        match self.source {
            Source::Catalog { user, .. } => Some(user),
            Source::Machine | Source::Token(_) => None,
        }
    }

    pub fn is_by_token(&self) -> bool {
        self.token().is_some()
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        self.token()?.get().expires_at
    }

    /// Changes whenever its token does.
    pub fn renewals(&self) -> u64 {
        self.token().map_or(0, CurrentToken::renewals)
    }

    pub fn tags(&self, catalog: &Catalog) -> Vec<String> {
        match &self.source {
            Source::Machine => vec![ADMINISTRATOR_TAG.to_owned()],
            Source::Catalog { .. } => self
                .user_in(catalog)
                .map_or_else(Vec::new, |user| user.tags.clone()),
            Source::Token(token) => token.get().tags(),
        }
    }

    pub fn is_impersonator(&self, catalog: &Catalog) -> bool {
        self.tags(catalog).iter().any(|tag| tag == IMPERSONATOR_TAG)
    }

    /// The best that it has for the queue. No tag lifts masking.
    pub fn content_right(&self, catalog: &Catalog, queue: &Queue) -> Option<ContentRight> {
        let user = self.user_in(catalog);
        let own = |grant: &&ContentGrant| user.is_some_and(|user| user.name == grant.user);
        let covering = catalog
            .content_grants()
            .values()
            .filter(own)
            .filter(|grant| grant.covers(queue));
        let is_administrator = self
            .tags(catalog)
            .iter()
            .any(|tag| tag == ADMINISTRATOR_TAG);
        covering
            .map(ContentRight::of)
            .chain(is_administrator.then_some(ContentRight::Read))
            .max()
    }

    pub(super) fn token(&self) -> Option<&CurrentToken> {
        match &self.source {
            Source::Token(token) => Some(token),
            Source::Machine | Source::Catalog { .. } => None,
        }
    }

    pub(super) fn user_in<'a>(&self, catalog: &'a Catalog) -> Option<&'a User> {
        let Source::Catalog { user: id, key } = &self.source else {
            return None;
        };
        let has_key = key
            .as_ref()
            .is_none_or(|hash| catalog.api_keys().contains_key(hash));
        catalog
            .users()
            .get(&self.name)
            .filter(|user| has_key && user.id == *id)
    }
}
