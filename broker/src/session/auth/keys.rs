//! API keys. Only their hashes are stored, and a key is found by its hash.

use std::collections::HashMap;
use std::net::IpAddr;

use argon2::Argon2;
use parking_lot::Mutex;
use postern_catalog::KeyHash;
use sha2::{Digest, Sha256};

use super::{Authenticator, HashError, Login, Throttled};
use crate::session::auth::Secret;

const GENERATED_PREFIX: &str = "pst_";
const GENERATED_LENGTH: usize = GENERATED_PREFIX.len() + 64;
/// The same for every key, or no key could be looked up.
const SALT: &[u8] = b"postern api key";
const MAX_REMEMBERED: usize = 4096;

/// The slow hashes of the keys that have logged in, by their quick ones.
#[derive(Default)]
pub struct SlowHashes(Mutex<HashMap<KeyHash, KeyHash>>);

pub fn generate_key() -> String {
    format!("{GENERATED_PREFIX}{}", Secret::random().expose())
}

fn quick_hash(key: &str) -> KeyHash {
    KeyHash(Sha256::digest(key).into())
}

impl Authenticator {
    /// A generated key is too long to guess. One that an operator has chosen may be as weak as a password.
    pub async fn hash_key(&self, key: &str) -> Result<KeyHash, HashError> {
        if let Some(hash) = self.hash_at_hand(key) {
            return Ok(hash);
        }
        let (key, mut hash) = (key.to_owned(), [0; 32]);
        let hashing = move || {
            Argon2::default()
                .hash_password_into(key.as_bytes(), SALT, &mut hash)
                .map(|()| hash)
        };
        self.passwords
            .in_turn(hashing)
            .await
            .and_then(Result::ok)
            .map(KeyHash)
            .ok_or(HashError)
    }

    /// Only keys that need the slow hash are throttled, so guesses lock out no key that is in use.
    pub async fn log_in_with_key(
        &self,
        peer: IpAddr,
        key: &str,
    ) -> Result<Option<Login>, Throttled> {
        if self.hash_at_hand(key).is_some() || self.cluster.catalog().api_keys().is_empty() {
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
            Login {
                name: user.name.clone(),
                user: Some(user.id),
                key: Some(hash.clone()),
            }
        };
        let mut remembered = self.slow_hashes.0.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(quick_hash(key), hash);
        Some(login)
    }

    /// `secret` is the user's password, or else any user's key.
    pub async fn log_in_with_either(
        &self,
        peer: IpAddr,
        user: &str,
        secret: &str,
    ) -> Result<Option<Login>, Throttled> {
        let is_known_key = self
            .hash_at_hand(secret)
            .is_some_and(|hash| self.cluster.catalog().api_keys().contains_key(&hash));
        if !is_known_key && let Some(login) = self.log_in_from(peer, user, secret).await? {
            return Ok(Some(login));
        }
        self.log_in_with_key(peer, secret).await
    }

    fn hash_at_hand(&self, key: &str) -> Option<KeyHash> {
        let is_generated = key.len() == GENERATED_LENGTH && key.starts_with(GENERATED_PREFIX);
        if is_generated {
            Some(quick_hash(key))
        } else {
            self.slow_hashes.0.lock().get(&quick_hash(key)).cloned()
        }
    }
}
