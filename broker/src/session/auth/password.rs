//! Argon2, kept off the actors' threads.

use std::collections::HashSet;
use std::sync::Arc;

use argon2::Argon2;
use argon2::password_hash::{PasswordHasher, PasswordVerifier, phc};
use parking_lot::Mutex;
use postern_catalog::PasswordHash;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

/// Each takes 19 MiB.
const MAX_CONCURRENT_HASHES: usize = 2;
const MAX_REMEMBERED: usize = 4096;

#[derive(Debug, thiserror::Error)]
#[error("cannot hash the password")]
pub struct HashError;

pub struct Passwords {
    turns: Arc<Semaphore>,
    /// Digests of the pairs of hash and password that matched, so that a storm of reconnections is cheap.
    verified: Arc<Mutex<HashSet<[u8; 32]>>>,
    digest_key: [u8; 32],
}

impl Passwords {
    pub fn new() -> Self {
        let turns = Arc::new(Semaphore::new(MAX_CONCURRENT_HASHES));
        Self {
            turns,
            verified: Arc::default(),
            digest_key: postern_seams::secret(),
        }
    }

    pub async fn hash(&self, password: &str) -> Result<PasswordHash, HashError> {
        let password = password.to_owned();
        let hashing = move || {
            Argon2::default()
                .hash_password(password.as_bytes())
                .map(|hash| hash.to_string())
        };
        self.in_turn(hashing)
            .await
            .and_then(Result::ok)
            .map(PasswordHash)
            .ok_or(HashError)
    }

    /// Takes as long without a hash as with a wrong password, so that the time does not show who exists.
    pub async fn verify(&self, password: &str, hash: Option<PasswordHash>) -> bool {
        let Some(PasswordHash(hash)) = hash else {
            _ = self.hash(password).await;
            return false;
        };
        let digest = Sha256::new_with_prefix(self.digest_key)
            .chain_update(&hash)
            .chain_update([0])
            .chain_update(password);
        let digest: [u8; 32] = digest.finalize().into();
        if self.verified.lock().contains(&digest) {
            return true;
        }
        let password = password.to_owned();
        let verified = self.verified.clone();
        let checking = move || {
            // In a burst of logins, only the first few find the password unknown when their turn comes.
            if verified.lock().contains(&digest) {
                return true;
            }
            let matches = match (
                phc::PasswordHash::new(&hash),
                super::rabbitmq::verify(&hash, &password),
            ) {
                (_, Some(true)) => true,
                (Ok(hash), None) => Argon2::default()
                    .verify_password(password.as_bytes(), &hash)
                    .is_ok(),
                // A failure takes as long with any kind of hash.
                _ => Argon2::default()
                    .hash_password(password.as_bytes())
                    .is_ok_and(|_| false),
            };
            if matches {
                let mut verified = verified.lock();
                if verified.len() >= MAX_REMEMBERED {
                    verified.clear();
                }
                verified.insert(digest);
            }
            matches
        };
        self.in_turn(checking).await.unwrap_or(false)
    }

    pub(super) async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        // The turn goes with the work, which runs on when its client leaves.
        let turn = self.turns.clone().acquire_owned().await.ok()?;
        tokio::task::spawn_blocking(move || (work(), drop(turn)).0)
            .await
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_remembered_password_opens_only_its_own_hash() {
        let passwords = Passwords::new();
        let (old, new) = (
            passwords.hash("old").await.unwrap(),
            passwords.hash("new").await.unwrap(),
        );
        assert!(old.0.starts_with("$argon2id$"));
        assert!(passwords.verify("old", Some(old.clone())).await);
        assert!(passwords.verify("old", Some(old.clone())).await);
        assert!(!passwords.verify("new", Some(old)).await);
        assert!(!passwords.verify("old", Some(new)).await);
        assert!(!passwords.verify("old", None).await);
    }
}
