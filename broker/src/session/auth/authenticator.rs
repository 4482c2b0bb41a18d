//! Checks passwords, keys and tokens, and finds a login's permissions.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use postern_catalog::{KeyHash, PasswordHash};
use postern_cluster::Cluster;
use tokio::time::Instant;

use super::keys::{KeyHashes, is_generated};
use super::login::{LOCAL_GUEST, Login, Source};
use super::oauth::{BadToken, CurrentToken, TokenVerifier};
use super::password::{HashError, Passwords};
use super::permissions::{PatternCache, Rights, for_client};
use super::throttle::{Throttle, Throttled};

pub struct Authenticator {
    cluster: Cluster,
    is_local_mode: bool,
    passwords: Passwords,
    patterns: PatternCache,
    keys: KeyHashes,
    throttle: Throttle,
    tokens: Option<TokenVerifier>,
}

impl Authenticator {
    pub fn new(
        cluster: Cluster,
        is_local_mode: bool,
        max_wrong_passwords: usize,
        tokens: Option<TokenVerifier>,
    ) -> Self {
        Self {
            tokens,
            cluster,
            is_local_mode,
            passwords: Passwords::new(),
            patterns: PatternCache::default(),
            keys: KeyHashes::default(),
            throttle: Throttle::new(max_wrong_passwords),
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
        let user = self.cluster.catalog().users().get(name).cloned();
        let hash = user.as_ref().map(|user| user.password_hash.clone());
        let is_right = self.passwords.verify(password, hash).await;
        user.filter(|_| is_right)
            .map(|user| Login::of_user(&user, None))
    }

    /// The same, unless `peer` has been guessing at this user's password. A token counts as anyone's password.
    pub async fn log_in_from(
        &self,
        peer: IpAddr,
        name: &str,
        password: &str,
    ) -> Result<Option<Login>, Throttled> {
        if let Some(login) = self.log_in_with_token(peer, password).await {
            return Ok(Some(login));
        }
        self.throttled((peer, name), password, self.log_in(name, password))
            .await
    }

    /// For a name that a trusted certificate has given.
    pub fn log_in_as(&self, name: &str) -> Option<Login> {
        Some(Login::of_user(
            self.cluster.catalog().users().get(name)?,
            None,
        ))
    }

    pub async fn log_in_with_token(&self, peer: IpAddr, text: &str) -> Option<Login> {
        match self.tokens.as_ref()?.verify(text).await {
            Ok(token) => {
                let user = token.user.clone();
                return Some(Login::new(
                    &user,
                    Source::Token(Arc::new(CurrentToken::new(token))),
                ));
            }
            Err(BadToken::Malformed) => {}
            Err(cause) => tracing::warn!(%peer, %cause, "refused a token"),
        }
        None
    }

    /// A password cannot expire, so a login by one has nothing to renew.
    pub async fn renew(&self, login: &Login, text: &str) -> Result<(), BadToken> {
        let Some((current, verifier)) = login.token().zip(self.tokens.as_ref()) else {
            return Ok(());
        };
        let token = verifier.verify(text).await?;
        if token.user != login.name {
            return Err(BadToken::OtherUser);
        }
        current.renew(token);
        Ok(())
    }

    /// Only keys that need the slow hash are throttled, so guesses lock out no key that is in use.
    pub async fn log_in_with_key(
        &self,
        peer: IpAddr,
        key: &str,
    ) -> Result<Option<Login>, Throttled> {
        if let Some(login) = self.log_in_with_token(peer, key).await {
            return Ok(Some(login));
        }
        if self.keys.at_hand(key).is_some() || self.cluster.catalog().api_keys().is_empty() {
            return Ok(self.look_up_key(key).await);
        }
        self.throttled((peer, ""), key, self.look_up_key(key)).await
    }

    async fn look_up_key(&self, key: &str) -> Option<Login> {
        if self.cluster.catalog().api_keys().is_empty() {
            return None;
        }
        let hash = self.hash_key(key).await.ok()?;
        let login = {
            let catalog = self.cluster.catalog();
            let user = catalog
                .users()
                .get(&catalog.api_keys().get(&hash)?.1.user)?;
            Login::of_user(user, Some(hash.clone()))
        };
        self.keys.remember(key, hash);
        Some(login)
    }

    /// For a key that logs nobody in. Whether it is one of this broker's that has been revoked, or looks like one.
    pub async fn was_a_key(&self, key: &str) -> Result<bool, HashError> {
        if is_generated(key) || self.cluster.catalog().revoked_keys().is_empty() {
            return Ok(is_generated(key));
        }
        let hash = self.hash_key(key).await?;
        self.keys.remember(key, hash.clone());
        Ok(self
            .cluster
            .catalog()
            .revoked_keys()
            .values()
            .any(|revoked| *revoked == hash))
    }

    /// `secret` is the user's password, or else any user's key.
    pub async fn log_in_with_either(
        &self,
        peer: IpAddr,
        user: &str,
        secret: &str,
    ) -> Result<Option<Login>, Throttled> {
        let is_known_key = self
            .keys
            .at_hand(secret)
            .is_some_and(|hash| self.cluster.catalog().api_keys().contains_key(&hash));
        if !is_known_key && let Some(login) = self.log_in_from(peer, user, secret).await? {
            return Ok(Some(login));
        }
        self.log_in_with_key(peer, secret).await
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
        let proof = format!("{} {}", user.id, user.password_hash.0);
        Some((Login::of_user(&user, None), proof))
    }

    /// Every new RabbitMQ has this login, and confines it to loopback.
    pub async fn is_stock_guest(&self, name: &str, hash: &PasswordHash) -> bool {
        name == LOCAL_GUEST && self.passwords.verify(LOCAL_GUEST, Some(hash.clone())).await
    }

    pub async fn hash(&self, password: &str) -> Result<PasswordHash, HashError> {
        self.passwords.hash(password).await
    }

    pub async fn hash_key(&self, key: &str) -> Result<KeyHash, HashError> {
        self.keys.hash(key, &self.passwords).await
    }

    /// `None` if the vhost, the user or the grant is missing.
    pub fn rights(&self, login: &Login, vhost: &str) -> Option<Rights> {
        let catalog = self.cluster.catalog();
        let found = catalog.vhosts().get(vhost)?;
        let user = match &login.source {
            Source::Machine => return Some(Rights::all()),
            Source::Token(token) => return Rights::of_scopes(token.get().scopes_in(vhost)),
            Source::Catalog { .. } => &login.user_in(&catalog)?.name,
        };
        let permissions = found.grants.get(user)?.permissions.clone();
        let topics = found
            .topic_grants
            .get(user)
            .into_iter()
            .flat_map(BTreeMap::values);
        let topics = topics
            .map(|(_, grant)| for_client(grant, login.client_id.as_deref()))
            .collect();
        drop(catalog);
        self.patterns.rights((permissions, topics))
    }
}
