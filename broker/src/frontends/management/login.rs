//! Logs in to the console, and out of it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use postern_catalog::{Command, ContentGrant};
use postern_protocol::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::ErrorBody;
use super::caller::{Caller, UNKNOWN};
use super::cookie::{self, CSRF_HEADER, LoginSecrets, check_csrf};
use super::input::WithRights;
use crate::frontends::web::{
    Answer, ApiError, Extract, Incoming, Json, Operation, Query, Route, ok,
};
use crate::session::Sessions;
use crate::session::auth::{Access, Login};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/whoami", whoami)
            .summary("Get the current user's name, tags and vhosts")
            .answers::<Identity>(200, "The caller"),
        Route::post("/api/session", log_in)
            .summary("Log in to the console")
            .answers::<Identity>(200, "With a cookie that lasts 8 hours")
            .or(429, "Too many wrong passwords"),
        Route::delete("/api/session", log_out)
            .summary("Log out of the console")
            .or(
                204,
                "The cookie is cleared, and no copy of it works on any node",
            )
            .or(503, "The cookie is cleared, but a copy may still work"),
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
    /// Those that it can enter. Only with `rights=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    vhosts: Option<Vec<RightsInVhost>>,
}

/// Each says whether there is any name on which the user has it.
#[derive(Serialize, JsonSchema)]
struct RightsInVhost {
    name: String,
    configure: bool,
    write: bool,
    read: bool,
    read_unmasked: bool,
}

impl Identity {
    fn of(sessions: &Sessions, login: Login, WithRights { rights }: WithRights) -> Self {
        let names = Vec::from_iter(sessions.cluster.catalog().vhosts().keys().cloned());
        let in_vhost = |name: String| {
            let rights = sessions.authenticator.rights(&login, &name)?;
            let unmasks = |grant: &ContentGrant| {
                grant.is_unmasked
                    && grant.user == login.name
                    && grant.vhost.as_ref().is_none_or(|only| *only == name)
            };
            Some(RightsInVhost {
                configure: rights.allow_some(Access::Configure),
                write: rights.allow_some(Access::Write),
                read: rights.allow_some(Access::Read),
                read_unmasked: login.user_id().is_some()
                    && sessions
                        .cluster
                        .catalog()
                        .content_grants()
                        .values()
                        .any(unmasks),
                name,
            })
        };
        let vhosts = rights.then(|| names.into_iter().filter_map(in_vhost).collect());
        Self {
            tags: login.tags(&sessions.cluster.catalog()),
            name: login.name,
            vhosts,
        }
    }
}

/// A request from the console's own page.
struct Page {
    peer: IpAddr,
    is_https: bool,
    /// The user of its cookie, and when that runs out.
    login: Option<(String, Timestamp)>,
}

impl Extract for Page {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        check_csrf(incoming)?;
        incoming.await_lease().await?;
        let (secrets, sessions) = (
            incoming.part::<LoginSecrets>()?,
            incoming.part::<Sessions>()?,
        );
        Ok(Self {
            login: secrets
                .resume(&sessions, incoming)?
                .map(|(login, until)| (login.name, until)),
            peer: incoming.peer(),
            is_https: incoming.request.connection_info().scheme() == "https",
        })
    }

    fn describe(operation: &mut Operation<'_>) {
        let description = "Required here, and with the cookie on any request but a GET";
        operation.add_header(CSRF_HEADER, description);
    }
}

async fn whoami(caller: Caller, Query(wanted): Query<WithRights>) -> Answer {
    ok(Identity::of(&caller.sessions, caller.login, wanted))
}

async fn log_in(
    page: Page,
    secrets: Arc<LoginSecrets>,
    sessions: Arc<Sessions>,
    Query(wanted): Query<WithRights>,
    Json(given): Json<Password>,
) -> Answer {
    let auth = &sessions.authenticator;
    let login = auth
        .log_in_from(page.peer, given.username.trim(), &given.password)
        .await?;
    let login = login.ok_or(UNKNOWN)?;
    let value = secrets.sign(&sessions, &login).ok_or(UNKNOWN)?;
    let cookie = cookie::set(&value, cookie::LIFETIME, page.is_https);
    let identity = Identity::of(&sessions, login, wanted);
    Ok(HttpResponse::Ok().insert_header(cookie).json(identity))
}

async fn log_out(page: Page, sessions: Arc<Sessions>) -> Answer {
    let cookie = cookie::set("", Duration::ZERO, page.is_https);
    if let Some((user, until)) = page.login
        && let Err(error) = sessions.cluster.propose(Command::LogOut(user, until)).await
    {
        let cause =
            format!("this browser is logged out, but a copy of its cookie may still work: {error}");
        let body = ErrorBody::from(&ApiError::Unavailable(cause));
        return Ok(HttpResponse::ServiceUnavailable()
            .insert_header(cookie)
            .json(body));
    }
    Ok(HttpResponse::NoContent().insert_header(cookie).finish())
}
