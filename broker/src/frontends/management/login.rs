//! Logs in to the console, and out of it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::caller::{Caller, UNKNOWN};
use super::cookie::{self, CSRF_HEADER, LoginSecrets, check_csrf};
use crate::frontends::web::{Answer, ApiError, Extract, Incoming, Json, Operation, Route, ok};
use crate::session::Sessions;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/whoami", whoami)
            .summary("The caller's name and tags")
            .answers::<Identity>(200, "The caller"),
        Route::post("/api/session", log_in)
            .summary("Log in to the console")
            .answers::<Identity>(200, "With a cookie that lasts 8 hours")
            .or(429, "Too many wrong passwords"),
        Route::delete("/api/session", log_out)
            .summary("Log out of the console")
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

/// A request from the console's own page.
struct Page {
    peer: IpAddr,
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
        let description = "Required here, and with the cookie on any request but a GET";
        operation.add_header(CSRF_HEADER, description);
    }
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
    Json(given): Json<Password>,
) -> Answer {
    let auth = &sessions.authenticator;
    let login = auth
        .log_in_from(page.peer, given.username.trim(), &given.password)
        .await?;
    let login = login.ok_or(UNKNOWN)?;
    let value = secrets.sign(&sessions, &login).ok_or(UNKNOWN)?;
    let cookie = cookie::set(&value, cookie::LIFETIME, page.is_https);
    let identity = Identity {
        tags: login.tags(&sessions.cluster.catalog()),
        name: login.name,
    };
    Ok(HttpResponse::Ok().insert_header(cookie).json(identity))
}

async fn log_out(page: Page) -> Answer {
    let cookie = cookie::set("", Duration::ZERO, page.is_https);
    Ok(HttpResponse::NoContent().insert_header(cookie).finish())
}
