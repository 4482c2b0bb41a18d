//! The keys that may sign tokens. They are read when a token first needs them, and again as they rotate.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

/// After this, a key that has been withdrawn signs no more logins.
const LONGEST_AGE: Duration = Duration::from_secs(300);
/// So that tokens with made-up key ids cannot flood the provider.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

/// Reads a JSON Web Key Set, or one public key in PEM. It blocks.
pub type KeySource = Arc<dyn Fn() -> Result<String, String> + Send + Sync>;

/// Each with its id, if it has one.
type Keys = Vec<(Option<String>, DecodingKey)>;

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<serde_json::Value>,
}

pub struct SigningKeys {
    source: KeySource,
    known: Mutex<Keys>,
    /// Locked during a reading.
    last_read: tokio::sync::Mutex<Option<Instant>>,
}

impl SigningKeys {
    pub fn new(source: KeySource) -> Self {
        Self {
            source,
            known: Mutex::default(),
            last_read: Default::default(),
        }
    }

    /// Those that may have signed a token with this key id. While the source is away, the last known stay.
    pub async fn for_id(&self, id: Option<&str>) -> Vec<DecodingKey> {
        let (mut last_read, longest_age) = if self.matching(id).is_empty() {
            (Some(self.last_read.lock().await), SHORTEST_PAUSE)
        } else {
            (self.last_read.try_lock().ok(), LONGEST_AGE)
        };
        if let Some(last_read) = &mut last_read
            && last_read.is_none_or(|time| time.elapsed() > longest_age)
        {
            // Set first as well, since a client that leaves ends this call but not the reading.
            **last_read = Some(Instant::now());
            self.read().await;
            **last_read = Some(Instant::now());
        }
        self.matching(id)
    }

    fn matching(&self, wanted: Option<&str>) -> Vec<DecodingKey> {
        let known = self.known.lock();
        let may_be = |id: &Option<String>| {
            id.as_deref()
                .zip(wanted)
                .is_none_or(|(id, wanted)| id == wanted)
        };
        known
            .iter()
            .filter(|(id, _)| may_be(id))
            .map(|(_, key)| key.clone())
            .collect()
    }

    async fn read(&self) {
        let source = self.source.clone();
        match spawn_blocking(move || parse(&source()?))
            .await
            .unwrap_or_else(|error| Err(error.to_string()))
        {
            Ok(keys) => *self.known.lock() = keys,
            Err(cause) => tracing::warn!(cause, "cannot read the keys that sign OAuth 2 tokens"),
        }
    }
}

/// A set may hold keys of other kinds and uses too, which are left out.
pub(super) fn parse(text: &str) -> Result<Keys, String> {
    if let Ok(KeySet { keys }) = serde_json::from_str(text) {
        let keys = keys
            .into_iter()
            .filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        let signing =
            keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        return Ok(signing
            .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)))
            .collect());
    }
    let readers = [
        DecodingKey::from_rsa_pem,
        DecodingKey::from_ec_pem,
        DecodingKey::from_ed_pem,
    ];
    let key = readers
        .into_iter()
        .find_map(|read| read(text.as_bytes()).ok());
    key.map(|key| vec![(None, key)])
        .ok_or_else(|| "it is neither a JSON Web Key Set nor a public key in PEM".into())
}
