//! What a verified token says, and the token that a connection holds now.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use postern_protocol::Timestamp;
use serde_json::Value;

use super::Scope;

pub struct Token {
    pub user: String,
    pub expires_at: Option<Timestamp>,
    /// Only those for this broker, without their prefix.
    pub(super) scopes: Vec<String>,
    pub(super) claims: Value,
}

impl Token {
    pub fn tags(&self) -> Vec<String> {
        let tags = self
            .scopes
            .iter()
            .filter_map(|scope| scope.strip_prefix("tag:"));
        tags.map(str::to_owned).collect()
    }

    pub fn scopes_in(&self, vhost: &str) -> Vec<Scope> {
        let claim = |name: &str| self.claims[name].as_str().map(str::to_owned);
        self.scopes
            .iter()
            .filter_map(|scope| Scope::in_vhost(scope, vhost, claim))
            .collect()
    }
}

/// All the channels of a connection share it.
pub struct CurrentToken {
    token: Mutex<Arc<Token>>,
    renewals: AtomicU64,
}

impl CurrentToken {
    pub fn new(token: Token) -> Self {
        Self {
            token: Mutex::new(token.into()),
            renewals: AtomicU64::new(0),
        }
    }

    pub fn get(&self) -> Arc<Token> {
        self.token.lock().clone()
    }

    pub fn renew(&self, token: Token) {
        *self.token.lock() = token.into();
        self.renewals.fetch_add(1, Ordering::Release);
    }

    pub fn renewals(&self) -> u64 {
        self.renewals.load(Ordering::Acquire)
    }
}
