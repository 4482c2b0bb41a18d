//! Who a client is, and what it may do.

mod keys;
mod password;
mod permissions;
mod rabbitmq;
mod secret;
mod throttle;

use std::net::IpAddr;
use tokio::time::Instant;

use postern_catalog::Id;
use postern_catalog::{
    ADMINISTRATOR_TAG, Catalog, ContentGrant, KeyHash, PasswordHash, Queue, User,
};
use postern_cluster::Cluster;

pub use keys::generate_key;
pub use password::HashError;
use password::Passwords;
use permissions::PatternCache;
pub use permissions::{Access, Rights};
pub use rabbitmq::{export_hash, import_hash};
pub use secret::Secret;
pub use throttle::Throttled;

const LOCAL_GUEST: &str = "guest";

#[derive(Clone, Debug)]
pub struct Login {
    pub name: String,
    /// Tells the user from a later one of the same name. `None` has every right and is not in the catalog.
    pub user: Option<Id>,
    /// The login holds only while this key does.
    key: Option<KeyHash>,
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
        let best = catalog
            .content_grants()
            .values()
            .filter(own)
            .filter(|grant| grant.covers(queue))
            .map(|grant| grant.is_unmasked)
            .max();
        (
            best.is_some()
                || self
                    .tags(catalog)
                    .iter()
                    .any(|tag| tag == ADMINISTRATOR_TAG),
            best == Some(true),
        )
    }

    fn user_in<'a>(&self, catalog: &'a Catalog) -> Option<&'a User> {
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

pub struct Authenticator {
    cluster: Cluster,
    is_local_mode: bool,
    passwords: Passwords,
    patterns: PatternCache,
    slow_hashes: keys::SlowHashes,
    throttle: throttle::Throttle,
}

impl Authenticator {
    pub fn new(cluster: Cluster, is_local_mode: bool, max_wrong_passwords: usize) -> Self {
        Self {
            cluster,
            is_local_mode,
            passwords: Passwords::new(),
            patterns: PatternCache::default(),
            slow_hashes: keys::SlowHashes::default(),
            throttle: throttle::Throttle::new(max_wrong_passwords),
        }
    }

    pub fn is_local_mode(&self) -> bool {
        self.is_local_mode
    }

    /// `None` for a wrong name and a wrong password alike.
    async fn log_in(&self, name: &str, password: &str) -> Option<Login> {
        if self.is_local_mode && (name, password) == (LOCAL_GUEST, LOCAL_GUEST) {
            return Some(Login::local_guest());
        }
        let user = self
            .cluster
            .catalog()
            .users()
            .get(name)
            .map(|user| (user.id, user.password_hash.clone()));
        let (id, hash) = user.unzip();
        self.passwords.verify(password, hash).await.then(|| Login {
            name: name.to_owned(),
            user: id,
            key: None,
        })
    }

    /// The same, unless `peer` has been guessing at this user's password.
    pub async fn log_in_from(
        &self,
        peer: IpAddr,
        name: &str,
        password: &str,
    ) -> Result<Option<Login>, Throttled> {
        self.throttled((peer, name), password, self.log_in(name, password))
            .await
    }

    async fn throttled(
        &self,
        who: (IpAddr, &str),
        secret: &str,
        attempt: impl Future<Output = Option<Login>>,
    ) -> Result<Option<Login>, Throttled> {
        self.throttle.check(who, Instant::now())?;
        let login = attempt.await;
        // Guesses that were sent together all pass the first check.
        self.throttle.check(who, Instant::now())?;
        if login.is_none() {
            self.throttle.note_failure(who, secret, Instant::now());
        }
        Ok(login)
    }

    /// For a login that was proved earlier, and what it was proved with.
    pub fn resume(&self, name: &str, is_in_catalog: bool) -> Option<(Login, String)> {
        if !is_in_catalog {
            return self
                .is_local_mode
                .then(|| (Login::local_guest(), String::new()));
        }
        let user = self.cluster.catalog().users().get(name)?.clone();
        Some((
            Login {
                name: user.name,
                user: Some(user.id),
                key: None,
            },
            format!("{} {}", user.id, user.password_hash.0),
        ))
    }

    /// Every new RabbitMQ has this login, and confines it to loopback.
    pub async fn is_stock_guest(&self, name: &str, hash: &PasswordHash) -> bool {
        name == LOCAL_GUEST && self.passwords.verify(LOCAL_GUEST, Some(hash.clone())).await
    }

    pub async fn hash(&self, password: &str) -> Result<PasswordHash, HashError> {
        self.passwords.hash(password).await
    }

    /// `None` if the vhost, the user or the grant is missing.
    pub fn rights(&self, login: &Login, vhost: &str) -> Option<Rights> {
        let catalog = self.cluster.catalog();
        let grants = &catalog.vhosts().get(vhost)?.grants;
        if !login.is_in_catalog() {
            return Some(Rights::all());
        }
        let permissions = grants
            .get(&login.user_in(&catalog)?.name)?
            .permissions
            .clone();
        drop(catalog);
        self.patterns.rights(permissions)
    }
}
