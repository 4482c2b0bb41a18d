//! The console's cookie. It is signed and not stored, so it works on any node, and while the database is away.
//! Only a logout goes into the catalog.

use std::time::Duration;

use actix_web::http::{Method, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use postern_protocol::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::operator::OperatorFile;
use crate::frontends::web::{ApiError, Incoming};
use crate::session::Sessions;
use crate::session::auth::{Login, Secret};

const COOKIE: &str = "postern_session";
pub const LIFETIME: Duration = Duration::from_secs(8 * 3600);
/// Another site's page cannot send a header of its own choosing without the server's consent.
pub const CSRF_HEADER: &str = "X-Postern-Console";

/// What proves a login other than by password.
pub struct LoginSecrets {
    pub operator: OperatorFile,
    pub cluster_secret: Option<Secret>,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    user: String,
    is_in_catalog: bool,
    until: Timestamp,
}

impl LoginSecrets {
    /// The value of a new cookie. `None` if the user has gone, or for a token, whose scopes a cookie cannot hold.
    pub(super) fn sign(&self, sessions: &Sessions, login: &Login) -> Option<String> {
        if login.is_by_token() {
            return None;
        }
        let payload = Payload {
            user: login.name.clone(),
            is_in_catalog: login.user_id().is_some(),
            until: sessions.clock.now().plus(LIFETIME),
        };
        let payload = serde_json::to_vec(&payload).ok()?;
        let (.., signer) = self.signer(sessions, &payload)?;
        let signature = BASE64.encode(signer.finalize().into_bytes());
        Some(format!("{}.{signature}", BASE64.encode(payload)))
    }

    /// The login that one of the request's cookies proves, and when that runs out.
    pub(super) fn resume(
        &self,
        sessions: &Sessions,
        incoming: &Incoming,
    ) -> Result<Option<(Login, Timestamp)>, ApiError> {
        for line in incoming.request.headers().get_all(header::COOKIE) {
            let line = String::from_utf8_lossy(line.as_bytes());
            if let Some(login) = line.split(';').find_map(|each| self.verify(sessions, each)) {
                return check_csrf(incoming).map(|()| Some(login));
            }
        }
        Ok(None)
    }

    fn verify(&self, sessions: &Sessions, cookie: &str) -> Option<(Login, Timestamp)> {
        let value = cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?;
        let (payload, signature) = value.split_once('.')?;
        let (login, until, signer) = self.signer(sessions, &BASE64.decode(payload).ok()?)?;
        signer.verify_slice(&BASE64.decode(signature).ok()?).ok()?;
        let catalog = sessions.cluster.catalog();
        let has_ended = catalog
            .logouts_of(&login.name)
            .is_some_and(|logouts| logouts.include(until));
        (!has_ended).then_some((login, until))
    }

    /// The signature covers the user's password hash, so a new password ends the user's logins.
    fn signer(
        &self,
        sessions: &Sessions,
        payload: &[u8],
    ) -> Option<(Login, Timestamp, Hmac<Sha256>)> {
        let read: Payload = serde_json::from_slice(payload).ok()?;
        let auth = &sessions.authenticator;
        let resumed = auth.resume(&read.user, read.is_in_catalog);
        let (login, proof) = resumed.filter(|_| read.until > sessions.clock.now())?;
        let secret = match &self.cluster_secret {
            Some(secret) => secret.expose(),
            None => &self.operator.token,
        };
        let signer = Hmac::new_from_slice(format!("{COOKIE} {secret}").as_bytes()).ok()?;
        Some((
            login,
            read.until,
            signer.chain_update(payload).chain_update(proof),
        ))
    }
}

/// The header that sets the cookie.
pub fn set(value: &str, lifetime: Duration, is_https: bool) -> (header::HeaderName, String) {
    let seconds = lifetime.as_secs();
    let secure = if is_https { "; Secure" } else { "" };
    let attributes = format!("Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    (
        header::SET_COOKIE,
        format!("{COOKIE}={value}; {attributes}"),
    )
}

pub fn check_csrf(incoming: &Incoming) -> Result<(), ApiError> {
    if incoming.request.method() == Method::GET || incoming.header(CSRF_HEADER).is_some() {
        return Ok(());
    }
    Err(ApiError::Forbidden(format!(
        "a request that changes something and is authenticated by cookie needs the header {CSRF_HEADER}"
    )))
}
