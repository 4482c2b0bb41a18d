//! Builds the check of OAuth 2 tokens, and its way to the provider's keys.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use postern_seams::Clock;
use serde_json::Value;
use ureq::Agent;

use crate::server::settings::{Settings, is_authentic_source};
use crate::server::{ServeError, tls};
use crate::session::auth::{KeySource, TokenRules, TokenVerifier};

/// Well within a client's time to log in.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

/// A provider may be away when the node starts, but a file must be usable.
pub fn token_verifier(
    settings: &Settings,
    clock: &Clock,
) -> Result<Option<TokenVerifier>, ServeError> {
    let Some(id) = &settings.oauth_resource_server_id else {
        return Ok(None);
    };
    let source: KeySource = match settings.oauth_key_file.clone() {
        Some(path) => {
            let checked = read_file(&path).and_then(|text| TokenVerifier::check_keys(&text));
            checked.map_err(|cause| ServeError::File {
                key: "oauth_key_file",
                path: path.clone(),
                cause,
            })?;
            Arc::new(move || read_file(&path))
        }
        None => provider_keys(settings)?,
    };
    let rules = TokenRules {
        resource_server_id: id.clone(),
        verifies_audience: settings.oauth_verifies_audience,
        scope_prefix: match settings.oauth_scope_prefix.as_deref() {
            None => format!("{id}."),
            Some("''") => String::new(),
            Some(prefix) => prefix.to_owned(),
        },
        scope_claims: settings.oauth_scope_claims.clone(),
        scope_aliases: settings.oauth_scope_aliases.clone(),
        username_claims: settings.oauth_username_claims.clone(),
    };
    Ok(Some(TokenVerifier::new(rules, source, clock.clone())))
}

fn read_file(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn provider_keys(settings: &Settings) -> Result<KeySource, ServeError> {
    let config = Agent::config_builder()
        .tls_config(tls::web_client(settings.oauth_ca_file.as_deref())?)
        .max_redirects(0)
        .timeout_global(Some(PROVIDER_TIMEOUT));
    let agent = config.build().new_agent();
    let (issuer, jwks_url) = (
        settings.oauth_issuer.clone().unwrap_or_default(),
        settings.oauth_jwks_url.clone(),
    );
    Ok(Arc::new(move || {
        fetch(
            &agent,
            &jwks_url
                .clone()
                .map_or_else(|| discover(&agent, &issuer), Ok)?,
        )
    }))
}

fn discover(agent: &Agent, issuer: &str) -> Result<String, String> {
    let url = format!(
        "{}/.well-known/openid-configuration",
        issuer.trim_end_matches('/')
    );
    let configuration: Value = serde_json::from_str(&fetch(agent, &url)?).unwrap_or_default();
    let found = configuration["jwks_uri"]
        .as_str()
        .filter(|url| is_authentic_source(url));
    found
        .map(str::to_owned)
        .ok_or_else(|| format!("the OpenID configuration at {url} has no https:// jwks_uri"))
}

fn fetch(agent: &Agent, url: &str) -> Result<String, String> {
    let response = agent.get(url).call();
    let text = response.and_then(|mut response| {
        response
            .body_mut()
            .with_config()
            .limit(MAX_DOCUMENT_BYTES)
            .read_to_string()
    });
    text.map_err(|error| format!("{url}: {error}"))
}
