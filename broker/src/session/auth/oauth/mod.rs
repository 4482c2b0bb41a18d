//! Login by an OAuth 2 access token: a signed JWT whose scopes are RabbitMQ's.

mod keys;
mod scopes;
mod token;
mod verifier;

pub use keys::KeySource;
pub use scopes::Scope;
pub use token::CurrentToken;
pub use verifier::{BadToken, TokenRules, TokenVerifier};
