//! Vhosts, users, permissions and API keys.

use std::collections::BTreeMap;

use super::{
    ADMINISTRATOR_TAG, ApiKey, Catalog, Grant, KeyHash, Outcome, PasswordHash, Permissions, Record,
    Refusal, User,
};
use crate::Id;

impl Catalog {
    pub(super) fn put_vhost(&mut self, name: String, creator: Option<String>) -> Outcome {
        if let Some(vhost) = self.vhosts.get(&name) {
            return Outcome::Existed(vhost.id);
        }
        let outcome = self.create(|_| Record::Vhost(name.clone()));
        self.predeclare_exchanges(&name);
        if let Some(creator) = creator {
            // A creator who has been deleted meanwhile gets nothing.
            _ = self.grant(name, creator, Permissions::all());
        }
        outcome
    }

    pub(super) fn delete_vhost(&mut self, name: &str) -> Outcome {
        let Some(vhost) = self.vhosts.get(name).cloned() else {
            return Outcome::Unchanged;
        };
        vhost
            .exchanges
            .keys()
            .for_each(|exchange| _ = self.delete_exchange(name, exchange.clone(), false));
        vhost
            .queues
            .values()
            .for_each(|queue| _ = self.delete_queue(*queue));
        vhost
            .grants
            .values()
            .for_each(|grant| self.note_removal(grant.id));
        vhost
            .policies
            .values()
            .for_each(|(id, _)| self.note_removal(*id));
        let rules = self
            .masking_rules
            .extract_if(.., |_, rule| rule.vhost == name)
            .map(|(id, _)| id);
        let grants = self
            .content_grants
            .extract_if(.., |_, grant| grant.vhost.as_deref() == Some(name))
            .map(|(id, _)| id);
        let moves = self
            .moves
            .extract_if(.., |_, known| known.vhost == name)
            .map(|(id, _)| id);
        self.changes
            .extend(rules.chain(grants).chain(moves).map(|id| (id, None)));
        self.note_removal(vhost.id);
        self.vhosts.remove(name);
        Outcome::Changed
    }

    pub(super) fn put_user(
        &mut self,
        name: String,
        password_hash: Option<PasswordHash>,
        tags: Option<Vec<String>>,
    ) -> Result<Outcome, Refusal> {
        let Some(old) = self.users.get(&name).cloned() else {
            let (password_hash, tags) = (
                password_hash.ok_or(Refusal::PasswordRequired)?,
                tags.unwrap_or_default(),
            );
            return Ok(self.create(|id| {
                Record::User(User {
                    id,
                    name,
                    password_hash,
                    tags,
                })
            }));
        };
        let (password_hash, tags) = (
            password_hash.unwrap_or(old.password_hash),
            tags.unwrap_or(old.tags),
        );
        self.put(
            old.id,
            Record::User(User {
                id: old.id,
                name,
                password_hash,
                tags,
            }),
        );
        Ok(Outcome::Changed)
    }

    pub(super) fn delete_user(&mut self, name: &str) -> Outcome {
        let Some(user) = self.users.remove(name) else {
            return Outcome::Unchanged;
        };
        self.vhost_names()
            .iter()
            .for_each(|vhost| _ = self.revoke(vhost, name));
        self.delete_api_keys(|_, key| key.user == name);
        self.changes.extend(
            self.content_grants
                .extract_if(.., |_, grant| grant.user == name)
                .map(|(id, _)| (id, None)),
        );
        self.note_removal(user.id);
        Outcome::Changed
    }

    pub(super) fn grant(
        &mut self,
        vhost: String,
        user: String,
        permissions: Permissions,
    ) -> Result<Outcome, Refusal> {
        let existing = self.vhost(&vhost)?.grants.get(&user).map(|grant| grant.id);
        if !self.users.contains_key(&user) {
            return Err(Refusal::NoUser(user));
        }
        Ok(self.create_or_replace(existing, |id| {
            Record::Grant(Grant {
                id,
                vhost,
                user,
                permissions,
            })
        }))
    }

    pub(super) fn revoke(&mut self, vhost: &str, user: &str) -> Outcome {
        let grant = self
            .vhosts
            .get_mut(vhost)
            .and_then(|vhost| vhost.grants.remove(user));
        Outcome::changed_if(grant.map(|grant| self.note_removal(grant.id)).is_some())
    }

    pub(super) fn put_api_key(&mut self, key: ApiKey) -> Result<Outcome, Refusal> {
        match self.api_keys.get(&key.hash) {
            Some((id, known)) if *known == key => Ok(Outcome::Existed(*id)),
            Some(_) => Err(Refusal::KeyInUse),
            None if !self.users.contains_key(&key.user) => Err(Refusal::NoUser(key.user)),
            None => Ok(self.create(|_| Record::ApiKey(key))),
        }
    }

    pub(super) fn delete_api_keys(&mut self, doomed: impl Fn(Id, &ApiKey) -> bool) -> Outcome {
        let removed = self
            .api_keys
            .extract_if(.., |_, (id, key)| doomed(*id, key));
        let removed: Vec<_> = removed.map(|(_, (id, _))| id).collect();
        removed.iter().for_each(|id| self.note_removal(*id));
        Outcome::changed_if(!removed.is_empty())
    }

    pub fn api_keys(&self) -> &BTreeMap<KeyHash, (Id, ApiKey)> {
        &self.api_keys
    }

    /// Happens once in a database's life, so that a restart brings back no deleted user and no old password.
    pub(super) fn create_first_administrator(
        &mut self,
        name: String,
        hash: PasswordHash,
    ) -> Result<Outcome, Refusal> {
        if self.has_created_administrator() {
            return Ok(Outcome::Unchanged);
        }
        self.put_user(
            name.clone(),
            Some(hash),
            Some(vec![ADMINISTRATOR_TAG.to_owned()]),
        )?;
        for vhost in self.vhost_names() {
            self.grant(vhost, name.clone(), Permissions::all())?;
        }
        Ok(self.create(|_| Record::AdministratorCreated))
    }

    fn vhost_names(&self) -> Vec<String> {
        self.vhosts.keys().cloned().collect()
    }
}
