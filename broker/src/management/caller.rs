//! Who is calling. A handler that takes one of these runs only for such a caller.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::http::{Uri, header};
use actix_web::{FromRequest, HttpRequest, web};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{FutureExt, LocalBoxFuture};
use postern_cluster::catalog::ADMINISTRATOR_TAG;
use tokio::time::timeout;

use super::{ApiError, Management};
use crate::auth::Login;
use crate::node::Node;

const LEASE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Caller {
    pub node: Arc<Node>,
    pub login: Login,
    pub tags: Vec<String>,
}

pub struct Administrator(pub Caller);

impl FromRequest for Caller {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        identify(request.clone()).boxed_local()
    }
}

impl FromRequest for Administrator {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, Result<Self, ApiError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let promote = |caller: Caller| match caller.tags.iter().any(|tag| tag == ADMINISTRATOR_TAG) {
            true => Ok(Self(caller)),
            false => Err(ApiError::Forbidden("this needs a user with the administrator tag")),
        };
        identify(request.clone()).map(move |caller| promote(caller?)).boxed_local()
    }
}

async fn identify(request: HttpRequest) -> Result<Caller, ApiError> {
    let management = request.app_data::<web::Data<Management>>().ok_or(ApiError::Unauthorized)?;
    let (node, text) = (management.node.clone(), |name| request.headers().get(name)?.to_str().ok());
    // A web page could otherwise point its own name at loopback, and use the password that everyone knows.
    if node.settings.is_local_mode() && !text(header::HOST).is_none_or(names_loopback) {
        return Err(ApiError::Forbidden("in local mode, the Host header must name this machine's loopback"));
    }
    let (scheme, proof) =
        text(header::AUTHORIZATION).and_then(|value| value.split_once(' ')).ok_or(ApiError::Unauthorized)?;
    let cut_off = |_| ApiError::Unavailable("this node cannot reach a majority of its cluster".into());
    timeout(LEASE_PATIENCE, node.cluster.leased()).await.map_err(cut_off)?;
    let login = match (scheme.to_ascii_lowercase().as_str(), proof.trim()) {
        ("bearer", token) => management.operator.matches(token).then(Login::operator),
        ("basic", encoded) => log_in(&node, encoded).await,
        _ => None,
    };
    let login = login.ok_or(ApiError::Unauthorized)?;
    let tags = login.tags(&node.cluster.catalog());
    Ok(Caller { node, login, tags })
}

async fn log_in(node: &Node, encoded: &str) -> Option<Login> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (name, password) = pair.split_once(':')?;
    node.authenticator.log_in(name, password).await
}

fn names_loopback(authority: &str) -> bool {
    let uri = authority.parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
