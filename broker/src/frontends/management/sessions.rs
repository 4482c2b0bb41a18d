//! The console's login. Its cookie is signed and not stored, so it works on any node, and while the database is away.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::{Method, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use postern_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::caller::{Caller, UNKNOWN};
use super::{LoginSecrets, ok};
use crate::frontends::web::{Answer, ApiError, Extract, Incoming, Json, Operation, Route};
use crate::session::Sessions;
use crate::session::auth::Login;
use std::sync::Arc;

const COOKIE: &str = "postern_session";
const LIFETIME: Duration = Duration::from_secs(8 * 3600);
/// Another site's page cannot send a header of its own choosing without the server's consent.
const CSRF_HEADER: &str = "X-Postern-Console";

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/whoami", "The caller's name and tags", whoami)
            .answers::<Identity>(200, "The caller"),
        Route::post("/api/session", "Log in to the console", log_in)
            .answers::<Identity>(200, "With a cookie that lasts 8 hours")
            .or(429, "Too many wrong passwords"),
        Route::delete("/api/session", "Log out of the console", log_out)
            .or(204, "The cookie is cleared"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Password {
    username: String,
    password: String,
}

#[derive(Serialize, JsonSchema)]
struct Identity {
    name: String,
    tags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    user: String,
    is_in_catalog: bool,
    until: Timestamp,
}

/// A request from the console's own page.
struct Page {
    peer: std::net::IpAddr,
    is_https: bool,
}

impl Extract for Page {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        check_csrf(incoming)?;
        incoming.await_lease().await?;
        Ok(Self {
            peer: incoming.peer(),
            is_https: incoming.request.connection_info().scheme() == "https",
        })
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.add_header(
            CSRF_HEADER,
            "Required here, and with the cookie on any request but a GET",
        );
    }
}

impl Page {
    fn cookie(&self, value: &str, lifetime: Duration) -> (header::HeaderName, String) {
        let (seconds, secure) = (
            lifetime.as_secs(),
            if self.is_https { "; Secure" } else { "" },
        );
        (
            header::SET_COOKIE,
            format!(
                "{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
            ),
        )
    }
}

impl LoginSecrets {
    /// The signature covers the user's password hash, so a new password ends the user's sessions.
    fn signer(&self, sessions: &Sessions, claim: &[u8]) -> Option<(Login, Hmac<Sha256>)> {
        let Claim {
            user,
            is_in_catalog,
            until,
        } = serde_json::from_slice(claim).ok()?;
        let (login, proof) = sessions
            .authenticator
            .resume(&user, is_in_catalog)
            .filter(|_| until > sessions.clock.now())?;
        let secret = self
            .cluster_secret
            .as_ref()
            .map_or(&*self.operator.token, |secret| secret.expose());
        let signer = Hmac::new_from_slice(format!("{COOKIE} {secret}").as_bytes()).ok()?;
        Some((login, signer.chain_update(claim).chain_update(proof)))
    }
}

pub fn resume(
    secrets: &LoginSecrets,
    sessions: &Sessions,
    incoming: &Incoming,
) -> Result<Option<Login>, ApiError> {
    let verify = |value: &str| {
        let (claim, signature) = value
            .trim()
            .strip_prefix(COOKIE)?
            .strip_prefix('=')?
            .split_once('.')?;
        let (login, signer) =
            secrets.signer(sessions, &BASE64_URL_SAFE_NO_PAD.decode(claim).ok()?)?;
        signer
            .verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?)
            .ok()
            .map(|()| login)
    };
    let cookies = incoming
        .request
        .headers()
        .get_all(header::COOKIE)
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    let login = cookies
        .into_iter()
        .find_map(|line| line.split(';').find_map(verify));
    login
        .map(|login| check_csrf(incoming).map(|()| login))
        .transpose()
}

fn check_csrf(incoming: &Incoming) -> Result<(), ApiError> {
    if incoming.request.method() == Method::GET || incoming.header(CSRF_HEADER).is_some() {
        return Ok(());
    }
    Err(ApiError::Forbidden(format!(
        "a change from a browser needs the header {CSRF_HEADER}"
    )))
}

async fn whoami(caller: Caller) -> Answer {
    ok(Identity {
        name: caller.login.name,
        tags: caller.tags,
    })
}

async fn log_in(
    page: Page,
    secrets: Arc<LoginSecrets>,
    sessions: Arc<Sessions>,
    Json(Password { username, password }): Json<Password>,
) -> Answer {
    let login = sessions
        .authenticator
        .log_in_from(page.peer, username.trim(), &password)
        .await?
        .ok_or(UNKNOWN)?;
    let claim = Claim {
        user: login.name.clone(),
        is_in_catalog: login.is_in_catalog(),
        until: sessions.clock.now().plus(LIFETIME),
    };
    let claim = serde_json::to_vec(&claim).unwrap_or_default();
    let signature = secrets
        .signer(&sessions, &claim)
        .ok_or(UNKNOWN)?
        .1
        .finalize()
        .into_bytes();
    let value = [&claim[..], &signature[..]]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".");
    let identity = Identity {
        tags: login.tags(&sessions.cluster.catalog()),
        name: login.name,
    };
    Ok(HttpResponse::Ok()
        .insert_header(page.cookie(&value, LIFETIME))
        .json(identity))
}

async fn log_out(page: Page) -> Answer {
    Ok(HttpResponse::NoContent()
        .insert_header(page.cookie("", Duration::ZERO))
        .finish())
}
