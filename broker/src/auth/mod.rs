//! Who a client is, and what it may do.

mod password;
mod permissions;

use postern_cluster::catalog::{ADMINISTRATOR_TAG, Catalog, PasswordHash, User};
use postern_cluster::{Cluster, Id};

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
}

impl Login {
    /// Someone who can read the node's data directory.
    pub fn operator() -> Self {
        Self { name: "(operator)".to_owned(), user: None }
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
        catalog.users().get(&self.name).filter(|user| Some(user.id) == self.user)
    }
}

pub struct Authenticator {
    cluster: Cluster,
    is_local_mode: bool,
    passwords: Passwords,
    patterns: PatternCache,
}

impl Authenticator {
    pub fn new(cluster: Cluster, is_local_mode: bool) -> Self {
        Self { cluster, is_local_mode, passwords: Passwords::new(), patterns: PatternCache::default() }
    }

    /// `None` for a wrong name and a wrong password alike.
    pub async fn log_in(&self, name: &str, password: &str) -> Option<Login> {
        if self.is_local_mode && (name, password) == (LOCAL_GUEST, LOCAL_GUEST) {
            return Some(Login { name: name.to_owned(), user: None });
        }
        let user = self.cluster.catalog().users().get(name).map(|user| (user.id, user.password_hash.clone()));
        let (id, hash) = user.unzip();
        self.passwords.verify(password, hash).await.then(|| Login { name: name.to_owned(), user: id })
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
