//! Who a client is, and what it may do.

mod keys;
mod password;
mod permissions;

use postern_cluster::catalog::{ADMINISTRATOR_TAG, Catalog, KeyHash, PasswordHash, User};
use postern_cluster::{Cluster, Id};

pub use keys::generate_key;
pub use password::HashError;
use password::Passwords;
use permissions::PatternCache;
pub use permissions::{Access, Rights};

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
        Self { name: "(operator)".to_owned(), user: None, key: None }
    }

    pub fn local_guest() -> Self {
        Self { name: LOCAL_GUEST.to_owned(), user: None, key: None }
    }

    pub fn is_in_catalog(&self) -> bool {
        self.user.is_some()
    }

    pub fn tags(&self, catalog: &Catalog) -> Vec<String> {
        if !self.is_in_catalog() {
            return vec![ADMINISTRATOR_TAG.to_owned()];
        }
        self.user_in(catalog).map_or_else(Vec::new, |user| user.tags.clone())
    }

    fn user_in<'a>(&self, catalog: &'a Catalog) -> Option<&'a User> {
        let has_key = self.key.as_ref().is_none_or(|hash| catalog.api_keys().contains_key(hash));
        catalog.users().get(&self.name).filter(|user| has_key && Some(user.id) == self.user)
    }
}

pub struct Authenticator {
    cluster: Cluster,
    is_local_mode: bool,
    passwords: Passwords,
    patterns: PatternCache,
    slow_hashes: keys::SlowHashes,
}

impl Authenticator {
    pub fn new(cluster: Cluster, is_local_mode: bool) -> Self {
        let (patterns, slow_hashes) = Default::default();
        Self { cluster, is_local_mode, passwords: Passwords::new(), patterns, slow_hashes }
    }

    /// `None` for a wrong name and a wrong password alike.
    pub async fn log_in(&self, name: &str, password: &str) -> Option<Login> {
        if self.is_local_mode && (name, password) == (LOCAL_GUEST, LOCAL_GUEST) {
            return Some(Login::local_guest());
        }
        let user = self.cluster.catalog().users().get(name).map(|user| (user.id, user.password_hash.clone()));
        let (id, hash) = user.unzip();
        self.passwords.verify(password, hash).await.then(|| Login {
            name: name.to_owned(),
            user: id,
            key: None,
        })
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
        let permissions = grants.get(&login.user_in(&catalog)?.name)?.permissions.clone();
        drop(catalog);
        self.patterns.rights(permissions)
    }
}
