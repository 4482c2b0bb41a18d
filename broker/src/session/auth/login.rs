//! Who a client has proved to be.

use postern_catalog::{ADMINISTRATOR_TAG, Catalog, ContentGrant, Id, KeyHash, Queue, User};

pub(super) const LOCAL_GUEST: &str = "guest";

#[derive(Clone, Debug)]
pub struct Login {
    pub name: String,
    /// Tells the user from a later one of the same name. `None` has every right and is not in the catalog.
    pub user: Option<Id>,
    /// The login holds only while this key does.
    pub(super) key: Option<KeyHash>,
}

impl Login {
    /// Someone who can read the node's data directory.
    pub fn operator() -> Self {
        Self {
            name: "(operator)".to_owned(),
            user: None,
            key: None,
        }
    }

    pub fn local_guest() -> Self {
        Self {
            name: LOCAL_GUEST.to_owned(),
            user: None,
            key: None,
        }
    }

    pub fn is_in_catalog(&self) -> bool {
        self.user.is_some()
    }

    pub fn tags(&self, catalog: &Catalog) -> Vec<String> {
        if !self.is_in_catalog() {
            return vec![ADMINISTRATOR_TAG.to_owned()];
        }
        self.user_in(catalog)
            .map_or_else(Vec::new, |user| user.tags.clone())
    }

    /// Whether it may see the queue's messages at all, and whether unmasked. No tag gives the second.
    pub fn content_rights(&self, catalog: &Catalog, queue: &Queue) -> (bool, bool) {
        let own = |grant: &&ContentGrant| {
            self.user_in(catalog)
                .is_some_and(|user| user.name == grant.user)
        };
        let grants = catalog.content_grants().values().filter(own);
        let covering = grants.filter(|grant| grant.covers(queue));
        let best = covering.map(|grant| grant.is_unmasked).max();
        let is_administrator = || self.tags(catalog).contains(&ADMINISTRATOR_TAG.to_owned());
        (best.is_some() || is_administrator(), best == Some(true))
    }

    pub(super) fn user_in<'a>(&self, catalog: &'a Catalog) -> Option<&'a User> {
        let has_key = self
            .key
            .as_ref()
            .is_none_or(|hash| catalog.api_keys().contains_key(hash));
        catalog
            .users()
            .get(&self.name)
            .filter(|user| has_key && Some(user.id) == self.user)
    }
}
