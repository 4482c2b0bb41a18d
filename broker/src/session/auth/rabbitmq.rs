//! RabbitMQ's password hashes, so that imported users keep their passwords: four bytes of salt, and then the
//! digest of that salt and the password, in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use postern_catalog::PasswordHash;
use sha2::{Digest, Sha256, Sha512};

const SALT_BYTES: usize = 4;
const ARGON2: &str = "postern_password_hashing_argon2id";
const SHA256: &str = "rabbit_password_hashing_sha256";

type Hasher = fn(&[u8]) -> Vec<u8>;

const ALGORITHMS: [(&str, Hasher); 3] = [
    (SHA256, |input| Sha256::digest(input).to_vec()),
    ("rabbit_password_hashing_sha512", |input| {
        Sha512::digest(input).to_vec()
    }),
    ("rabbit_password_hashing_md5", |input| {
        Md5::digest(input).to_vec()
    }),
];

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("hashing_algorithm must be rabbit_password_hashing_sha256, _sha512 or _md5")]
    Algorithm,
    #[error("password_hash is not a valid hash for the given hashing_algorithm")]
    Hash,
}

/// An empty hash makes a user who cannot log in with a password.
pub fn import_hash(hash: &str, algorithm: Option<&str>) -> Result<PasswordHash, ImportError> {
    let hash = hash.trim();
    let length = BASE64_STANDARD.decode(hash).map(|bytes| bytes.len());
    let has_length = |hasher: &Hasher| length == Ok(SALT_BYTES + hasher(b"").len());
    // Files from before RabbitMQ 3.6 name no algorithm, and have MD5.
    let by_length = ALGORITHMS.iter().find(|(_, hasher)| has_length(hasher));
    let algorithm = algorithm
        .or(by_length.map(|(name, _)| *name))
        .unwrap_or(SHA256)
        .trim()
        .to_ascii_lowercase();
    if hash.is_empty() || (algorithm == ARGON2 && hash.starts_with("$argon2id$")) {
        return Ok(PasswordHash(hash.to_owned()));
    }
    let (name, hasher) = ALGORITHMS
        .iter()
        .find(|(name, _)| name.ends_with(&algorithm))
        .ok_or(ImportError::Algorithm)?;
    has_length(hasher)
        .then(|| PasswordHash(format!("${name}${hash}")))
        .ok_or(ImportError::Hash)
}

/// The hash and its algorithm, as [`import_hash`] takes them.
pub fn export_hash(PasswordHash(stored): &PasswordHash) -> (&str, &str) {
    match parts(stored) {
        Some((name, _, hash)) => (hash, name),
        None => (stored, if stored.is_empty() { SHA256 } else { ARGON2 }),
    }
}

/// `None` if the hash is not one of RabbitMQ's.
pub(super) fn verify(stored: &str, password: &str) -> Option<bool> {
    let (_, hasher, hash) = parts(stored)?;
    let bytes = BASE64_STANDARD.decode(hash).ok()?;
    let (salt, expected) = bytes.split_at_checked(SALT_BYTES)?;
    // Digests of digests are compared, so that the time taken says nothing.
    Some(Sha256::digest(hasher(&[salt, password.as_bytes()].concat())) == Sha256::digest(expected))
}

fn parts(stored: &str) -> Option<(&str, Hasher, &str)> {
    let (name, hash) = stored.strip_prefix('$')?.split_once('$')?;
    ALGORITHMS
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, hasher)| (name, *hasher, hash))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rabbitmqs_manual_opens_with_its_password_and_exports_as_it_came() {
        let hash = "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR";
        let stored = import_hash(hash, None).unwrap();
        assert_eq!(
            [verify(&stored.0, "test12"), verify(&stored.0, "test13")],
            [Some(true), Some(false)]
        );
        assert_eq!(export_hash(&stored), (hash, SHA256));
        assert!(matches!(
            import_hash(hash, Some("rabbit_password_hashing_md5")),
            Err(ImportError::Hash)
        ));
    }
}
