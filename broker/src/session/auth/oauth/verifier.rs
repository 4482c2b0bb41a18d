//! Checks a token's signature and claims, and reads its user and its scopes.

use std::collections::BTreeMap;
use std::time::Duration;

use jsonwebtoken::{Validation, decode, decode_header};
use postern_protocol::Timestamp;
use postern_seams::Clock;
use serde_json::Value;

use super::keys::{self, KeySource, SigningKeys};
use super::token::Token;

/// The provider's clock may be ahead of this node's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub struct TokenRules {
    pub resource_server_id: String,
    pub verifies_audience: bool,
    pub scope_prefix: String,
    /// Claims that hold scopes beside `scope`, each a name or a path with dots.
    pub scope_claims: Vec<String>,
    /// Scopes that stand for others, which are separated by spaces.
    pub scope_aliases: BTreeMap<String, String>,
    /// Tried before `sub` and `client_id`.
    pub username_claims: Vec<String>,
}

/// Says nothing of what the token holds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadToken {
    #[error("it is not a JWT")]
    Malformed,
    #[error("it is not signed by any known key")]
    Signature,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    Early,
    #[error("its audience does not include {0:?}")]
    Audience(String),
    #[error("it names no user")]
    NoUser,
    #[error("it names another user")]
    OtherUser,
}

pub struct TokenVerifier {
    rules: TokenRules,
    keys: SigningKeys,
    clock: Clock,
}

impl TokenVerifier {
    pub fn new(rules: TokenRules, source: KeySource, clock: Clock) -> Self {
        Self {
            rules,
            keys: SigningKeys::new(source),
            clock,
        }
    }

    /// Fails with the reason why `text` would let no token in.
    pub fn check_keys(text: &str) -> Result<(), String> {
        let has_any = !keys::parse(text)?.is_empty();
        has_any
            .then_some(())
            .ok_or_else(|| "it contains no key for verifying signatures".into())
    }

    pub async fn verify(&self, text: &str) -> Result<Token, BadToken> {
        let header = decode_header(text).map_err(|_| BadToken::Malformed)?;
        // The claims are checked below, by the node's own clock.
        let mut validation = Validation::new(header.alg);
        validation.required_spec_claims.clear();
        validation.validate_exp = false;
        validation.validate_aud = false;
        let keys = self.keys.for_id(header.kid.as_deref()).await;
        let mut suiting = keys
            .iter()
            .filter(|key| key.family().algorithms().contains(&header.alg));
        let signed = suiting.find_map(|key| decode(text, key, &validation).ok());
        self.read(signed.ok_or(BadToken::Signature)?.claims)
    }

    fn read(&self, claims: Value) -> Result<Token, BadToken> {
        let time = |name| match &claims[name] {
            Value::Null => Ok(None),
            seconds => seconds
                .as_f64()
                .map(|seconds| Some(Timestamp::from_seconds(seconds as u64)))
                .ok_or(BadToken::Malformed),
        };
        let (now, expires_at) = (self.clock.now(), time("exp")?);
        let id = &self.rules.resource_server_id;
        if expires_at.is_some_and(|time| time <= now) {
            return Err(BadToken::Expired);
        } else if time("nbf")?.is_some_and(|time| time > now.plus(CLOCK_SKEW)) {
            return Err(BadToken::Early);
        } else if self.rules.verifies_audience && !words(&claims["aud"]).contains(&id.as_str()) {
            return Err(BadToken::Audience(id.clone()));
        }
        let preferred = self.rules.username_claims.iter().map(String::as_str);
        let user = preferred
            .chain(["sub", "client_id"])
            .find_map(|name| claims[name].as_str());
        Ok(Token {
            user: user.ok_or(BadToken::NoUser)?.to_owned(),
            expires_at,
            scopes: self.scopes(&claims),
            claims,
        })
    }

    fn scopes(&self, claims: &Value) -> Vec<String> {
        let rules = &self.rules;
        let at = |path: &String| {
            claims
                .get(path)
                .unwrap_or_else(|| path.split('.').fold(claims, |within, name| &within[name]))
        };
        let given = rules
            .scope_claims
            .iter()
            .map(at)
            .chain([&claims["scope"]])
            .flat_map(words);
        let meant = given.flat_map(|scope| {
            rules
                .scope_aliases
                .get(scope)
                .map_or(scope, String::as_str)
                .split_whitespace()
        });
        meant
            .filter_map(|scope| scope.strip_prefix(&rules.scope_prefix))
            .map(str::to_owned)
            .collect()
    }
}

/// A claim may be a list, or one text with spaces.
fn words(claim: &Value) -> Vec<&str> {
    match claim {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        claim => claim
            .as_str()
            .unwrap_or_default()
            .split_whitespace()
            .collect(),
    }
}
