//! The commands on vhosts, users, their permissions and limits, and API keys.

use std::collections::BTreeMap;

use postern_protocol::{QueueKind, Timestamp};

use super::exchanges::{delete_exchange, predeclare_exchanges};
use super::queues::delete_queue;
use crate::{
    ADMINISTRATOR_TAG, ApiKey, Catalog, ContentGrant, Grant, Id, Limit, Limited, Limits, Logouts,
    Outcome, PasswordHash, Permissions, Record, Refusal, TopicGrant, User, VhostChange,
    VhostSettings,
};

const MAX_REVOKED_KEYS: usize = 1000;

pub fn put_vhost(
    catalog: &mut Catalog,
    name: String,
    creator: Option<String>,
    change: VhostChange,
) -> Outcome {
    let known = catalog.vhosts.get(&name);
    let old = known
        .map(|vhost| vhost.settings.clone())
        .unwrap_or_default();
    let settings = VhostSettings {
        description: change.description.unwrap_or(old.description),
        tags: change.tags.unwrap_or(old.tags),
        default_queue_type: change
            .default_queue_type
            .or(old.default_queue_type)
            .filter(|kind| kind != QueueKind::Classic.name()),
        is_protected: change.is_protected.unwrap_or(old.is_protected),
        limits: old.limits,
    };
    let existing = match known {
        Some(vhost) if vhost.settings == settings => return Outcome::Existed(vhost.id),
        known => known.map(|vhost| vhost.id),
    };
    let outcome =
        catalog.create_or_replace(existing, |_| Record::for_vhost(name.clone(), settings));
    if existing.is_some() {
        return outcome;
    }
    predeclare_exchanges(catalog, &name);
    if let Some(creator) = creator {
        // A creator who has been deleted meanwhile gets nothing.
        _ = grant(catalog, name, creator, Permissions::all());
    }
    outcome
}

pub fn delete_vhost(catalog: &mut Catalog, name: &str) -> Result<Outcome, Refusal> {
    let Some(vhost) = catalog.vhosts.get(name).cloned() else {
        return Ok(Outcome::Unchanged);
    };
    if vhost.settings.is_protected {
        return Err(Refusal::Protected(name.to_owned()));
    }
    for exchange in vhost.exchanges.into_keys() {
        _ = delete_exchange(catalog, name, exchange, false);
    }
    for queue in vhost.queues.into_values() {
        delete_queue(catalog, queue);
    }
    let mut ids: Vec<_> = vhost.grants.values().map(|grant| grant.id).collect();
    let policies = vhost
        .policies
        .values()
        .chain(vhost.operator_policies.values());
    ids.extend(policies.map(|(id, _)| *id));
    ids.extend(vhost.schedules.values().map(|(id, _)| *id));
    let topic_grants = vhost.topic_grants.values().flat_map(BTreeMap::values);
    ids.extend(topic_grants.map(|(id, _)| *id));
    let is_here = |grant: &ContentGrant| grant.vhost.as_deref() == Some(name);
    ids.extend(extract(&mut catalog.masking_rules, |rule| {
        rule.vhost == name
    }));
    ids.extend(extract(&mut catalog.content_grants, is_here));
    ids.extend(extract(&mut catalog.moves, |known| known.vhost == name));
    ids.push(vhost.id);
    catalog.note_removals(ids);
    catalog.vhosts.remove(name);
    Ok(Outcome::Changed)
}

pub fn put_user(
    catalog: &mut Catalog,
    name: String,
    password_hash: Option<PasswordHash>,
    tags: Option<Vec<String>>,
) -> Result<Outcome, Refusal> {
    let old = catalog.users.get(&name);
    let password_hash = password_hash.or_else(|| Some(old?.password_hash.clone()));
    let password_hash = password_hash.ok_or(Refusal::PasswordRequired)?;
    let tags = tags.or_else(|| Some(old?.tags.clone())).unwrap_or_default();
    let existing = old.map(|old| old.id);
    let limits = old.map(|old| old.limits.clone()).unwrap_or_default();
    let user = |id| User {
        id,
        limits,
        name,
        password_hash,
        tags,
    };
    Ok(catalog.create_or_replace(existing, |id| Record::User(user(id))))
}

pub fn delete_user(catalog: &mut Catalog, name: &str) -> Outcome {
    let Some(user) = catalog.users.remove(name) else {
        return Outcome::Unchanged;
    };
    for vhost in vhost_names(catalog) {
        revoke(catalog, &vhost, name);
        revoke_topics(catalog, &vhost, name, None);
    }
    delete_api_keys(catalog, |_, key| key.user == name);
    let grants = extract(&mut catalog.content_grants, |grant| grant.user == name);
    catalog.note_removals(grants);
    let logouts = catalog.logouts.remove(name);
    catalog.note_removals(logouts.map(|(id, _)| id));
    catalog.note_removals([user.id])
}

pub fn grant(
    catalog: &mut Catalog,
    vhost: String,
    user: String,
    permissions: Permissions,
) -> Result<Outcome, Refusal> {
    let existing = catalog
        .vhost(&vhost)?
        .grants
        .get(&user)
        .map(|grant| grant.id);
    if !catalog.users.contains_key(&user) {
        return Err(Refusal::NoUser(user));
    }
    let grant = |id| Grant {
        id,
        vhost,
        user,
        permissions,
    };
    Ok(catalog.create_or_replace(existing, |id| Record::Grant(grant(id))))
}

pub fn revoke(catalog: &mut Catalog, vhost: &str, user: &str) -> Outcome {
    let vhost = catalog.vhosts.get_mut(vhost);
    let grant = vhost.and_then(|vhost| vhost.grants.remove(user));
    catalog.note_removals(grant.map(|grant| grant.id))
}

pub fn grant_topics(catalog: &mut Catalog, grant: TopicGrant) -> Result<Outcome, Refusal> {
    let of_user = catalog.vhost(&grant.vhost)?.topic_grants.get(&grant.user);
    let existing = of_user.and_then(|grants| Some(grants.get(&grant.exchange)?.0));
    if !catalog.users.contains_key(&grant.user) {
        return Err(Refusal::NoUser(grant.user));
    }
    Ok(catalog.create_or_replace(existing, |_| Record::TopicGrant(grant)))
}

pub fn revoke_topics(
    catalog: &mut Catalog,
    vhost: &str,
    user: &str,
    exchange: Option<&str>,
) -> Outcome {
    let Some(grants) = catalog
        .vhosts
        .get_mut(vhost)
        .map(|vhost| &mut vhost.topic_grants)
    else {
        return Outcome::Unchanged;
    };
    let mut of_user = grants.remove(user).unwrap_or_default();
    let removed = of_user.extract_if(.., |name, _| exchange.is_none_or(|only| only == name));
    let removed: Vec<_> = removed.map(|(_, (id, _))| id).collect();
    if !of_user.is_empty() {
        grants.insert(user.to_owned(), of_user);
    }
    catalog.note_removals(removed)
}

pub fn set_limit(
    catalog: &mut Catalog,
    limited: Limited,
    limit: Limit,
    value: Option<i64>,
) -> Result<Outcome, Refusal> {
    let set = |limits: &mut Limits| match value {
        Some(value) => limits.insert(limit, value),
        None => limits.remove(&limit),
    };
    let (id, old, record) = match limited {
        Limited::Vhost(name) => {
            let vhost = catalog.vhost(&name)?;
            let mut settings = vhost.settings.clone();
            (
                vhost.id,
                set(&mut settings.limits),
                Record::for_vhost(name, settings),
            )
        }
        Limited::User(name) => {
            let mut user = catalog
                .users
                .get(&name)
                .cloned()
                .ok_or(Refusal::NoUser(name))?;
            (user.id, set(&mut user.limits), Record::User(user))
        }
    };
    if old != value {
        catalog.put(id, record);
    }
    Ok(Outcome::changed_if(old != value))
}

pub fn put_api_key(catalog: &mut Catalog, key: ApiKey) -> Result<Outcome, Refusal> {
    match catalog.api_keys.get(&key.hash) {
        Some((id, known)) if *known == key => Ok(Outcome::Existed(*id)),
        Some(_) => Err(Refusal::KeyInUse),
        None if !catalog.users.contains_key(&key.user) => Err(Refusal::NoUser(key.user)),
        None => Ok(catalog.create(|_| Record::ApiKey(key))),
    }
}

pub fn delete_api_keys(catalog: &mut Catalog, doomed: impl Fn(Id, &ApiKey) -> bool) -> Outcome {
    let keys = &mut catalog.api_keys;
    let removed = keys.extract_if(.., |_, (id, key)| doomed(*id, key));
    let removed: Vec<_> = removed.map(|(hash, (id, _))| (id, hash)).collect();
    let outcome = Outcome::changed_if(!removed.is_empty());
    for (id, hash) in removed {
        if catalog.revoked_keys.len() >= MAX_REVOKED_KEYS {
            let oldest = catalog.revoked_keys.pop_first();
            catalog.note_removals(oldest.map(|(id, _)| id));
        }
        catalog.put(id, Record::RevokedKey(hash));
    }
    outcome
}

pub fn log_out(catalog: &mut Catalog, user: String, login: Timestamp) -> Outcome {
    let (existing, logouts) = catalog.logouts.get(&user).cloned().unzip();
    let mut logouts = logouts.unwrap_or_else(|| Logouts::of(user));
    logouts.add(login);
    catalog.create_or_replace(existing, |_| Record::Logouts(logouts))
}

/// Happens once in a database's life, so that a restart brings back no deleted user and no old password.
pub fn create_first_administrator(
    catalog: &mut Catalog,
    name: String,
    hash: PasswordHash,
) -> Result<Outcome, Refusal> {
    if catalog.has_created_administrator() {
        return Ok(Outcome::Unchanged);
    }
    let tags = vec![ADMINISTRATOR_TAG.to_owned()];
    put_user(catalog, name.clone(), Some(hash), Some(tags))?;
    for vhost in vhost_names(catalog) {
        grant(catalog, vhost, name.clone(), Permissions::all())?;
    }
    Ok(catalog.create(|_| Record::AdministratorCreated))
}

fn vhost_names(catalog: &Catalog) -> Vec<String> {
    catalog.vhosts.keys().cloned().collect()
}

/// Removes some objects, and returns their ids.
fn extract<T>(objects: &mut BTreeMap<Id, T>, doomed: impl Fn(&T) -> bool) -> Vec<Id> {
    let removed = objects.extract_if(.., |_, object| doomed(object));
    removed.map(|(id, _)| id).collect()
}
