//! API keys. Only their hashes are stored, and a key is found by its hash.

use std::collections::HashMap;

use argon2::Argon2;
use parking_lot::Mutex;
use postern_catalog::KeyHash;
use sha2::{Digest, Sha256};

use super::Secret;
use super::password::{HashError, Passwords};

const GENERATED_PREFIX: &str = "pst_";
const GENERATED_LENGTH: usize = GENERATED_PREFIX.len() + 64;
/// The same for every key, or no key could be looked up.
const SALT: &[u8] = b"postern api key";
const MAX_REMEMBERED: usize = 4096;

pub fn generate_key() -> String {
    format!("{GENERATED_PREFIX}{}", Secret::random().expose())
}

pub fn is_generated(key: &str) -> bool {
    key.len() == GENERATED_LENGTH && key.starts_with(GENERATED_PREFIX)
}

fn quick_hash(key: &str) -> KeyHash {
    KeyHash(Sha256::digest(key).into())
}

/// Remembers the slow hashes of the keys that have logged in, by their quick ones.
#[derive(Default)]
pub struct KeyHashes(Mutex<HashMap<KeyHash, KeyHash>>);

impl KeyHashes {
    /// A generated key is too long to guess. One that an operator has chosen may be as weak as a password.
    pub async fn hash(&self, key: &str, passwords: &Passwords) -> Result<KeyHash, HashError> {
        if let Some(hash) = self.at_hand(key) {
            return Ok(hash);
        }
        let key = key.to_owned();
        let hashing = move || {
            let mut hash = [0; 32];
            let hashed = Argon2::default().hash_password_into(key.as_bytes(), SALT, &mut hash);
            hashed.ok().map(|()| KeyHash(hash))
        };
        passwords.in_turn(hashing).await.flatten().ok_or(HashError)
    }

    /// `None` if it would take the slow hash to tell.
    pub fn at_hand(&self, key: &str) -> Option<KeyHash> {
        if is_generated(key) {
            Some(quick_hash(key))
        } else {
            self.0.lock().get(&quick_hash(key)).cloned()
        }
    }

    pub fn remember(&self, key: &str, hash: KeyHash) {
        let mut remembered = self.0.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(quick_hash(key), hash);
    }
}
