//! Who a client is, and what it may do.

mod access;
mod authenticator;
mod keys;
mod login;
mod oauth;
mod password;
mod permissions;
mod rabbitmq;
mod secret;
mod throttle;

pub use access::Access;
pub use authenticator::Authenticator;
pub use keys::generate_key;
pub use login::{ContentRight, Login};
pub use oauth::{BadToken, KeySource, TokenRules, TokenVerifier};
pub use password::HashError;
pub use permissions::Rights;
pub use rabbitmq::{export_hash, import_hash};
pub use secret::Secret;
pub use throttle::Throttled;
