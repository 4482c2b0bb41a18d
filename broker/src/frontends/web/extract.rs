//! A handler's arguments. They are taken from the request in order, so a login can come before the body.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::header::{AUTHORIZATION, AsHeaderName, CONTENT_LENGTH};
use actix_web::{HttpRequest, web};
use futures_util::StreamExt;
use postern_memory::{IngressPermit, SMALL_BYTES};
use postern_protocol::lenient;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{ApiError, Credentials, Gate, Operation};
use crate::admin::{ActionOutcome, Auditor};
use crate::session::auth::Login;

const LEASE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Reason {
    reason: Option<String>,
}

/// A request whose body has not been read yet.
pub struct Incoming {
    pub(super) gate: Arc<Gate>,
    pub request: HttpRequest,
    payload: Option<web::Payload>,
    ingress_permit: Option<IngressPermit>,
    auditor: Option<Auditor>,
}

impl Incoming {
    pub(super) fn new(gate: Arc<Gate>, request: HttpRequest, payload: web::Payload) -> Self {
        Self {
            gate,
            request,
            payload: Some(payload),
            ingress_permit: None,
            auditor: None,
        }
    }

    /// One of the parts that the site was mounted with.
    pub fn part<T: 'static>(&self) -> Result<Arc<T>, ApiError> {
        let missing =
            || ApiError::Unavailable(format!("this site has no {}", std::any::type_name::<T>()));
        self.request.app_data().cloned().ok_or_else(missing)
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.request.headers().get(name)?.to_str().ok()
    }

    pub fn peer(&self) -> IpAddr {
        let peer = self.request.peer_addr();
        peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip())
    }

    pub fn credentials(&self) -> Option<Credentials> {
        Credentials::parse(self.header(AUTHORIZATION)?)
    }

    /// Its reason comes from `?reason=`, or from RabbitMQ's header `X-Reason`.
    pub fn auditor(&mut self, login: &Login) -> Result<Auditor, ApiError> {
        let Reason { reason } = lenient::from_query(self.request.query_string())?;
        let header = self.request.headers().get("x-reason");
        let header = header.map(|value| String::from_utf8_lossy(value.as_bytes()).into());
        let auditor = Auditor::new(
            self.part()?,
            login.name.clone(),
            reason.or(header).unwrap_or_default(),
        );
        Ok(self.auditor.insert(auditor).clone())
    }

    /// Whatever the handler has recorded gets the outcome that the client is told.
    pub(super) async fn conclude_audit(self, error: Option<&ApiError>) {
        if let Some(auditor) = &self.auditor {
            conclude(auditor, error).await;
        }
    }

    /// Only under a lease does the node know of every user, key and queue.
    pub async fn await_lease(&self) -> Result<(), ApiError> {
        let leased = || timeout(LEASE_PATIENCE, self.gate.cluster.leased());
        let obstacle = if self.gate.stopping.is_cancelled() {
            "this node is shutting down; use another"
        } else if leased().await.is_err() {
            "this node cannot reach a majority of its cluster"
        } else {
            return Ok(());
        };
        Err(ApiError::Unavailable(obstacle.into()))
    }

    pub fn take_payload(&mut self) -> Result<web::Payload, ApiError> {
        let taken = || ApiError::Unavailable("this route reads its body twice".into());
        self.payload.take().ok_or_else(taken)
    }

    async fn read_body(&mut self, limit: usize) -> Result<Vec<u8>, ApiError> {
        let mut payload = self.take_payload()?;
        let length = self.header(CONTENT_LENGTH);
        let most = length.and_then(|text| text.parse().ok()).unwrap_or(limit);
        let mut body = Vec::new();
        while most <= limit && body.len() <= limit {
            let Some(chunk) = payload.next().await else {
                return Ok(body);
            };
            let broken = |error| ApiError::bad(format!("the body is broken: {error}"));
            body.extend_from_slice(&chunk.map_err(broken)?);
            if body.len() > SMALL_BYTES && self.ingress_permit.is_none() {
                self.ingress_permit = self.gate.ingress.clone().reserve(most).await;
            }
        }
        Err(ApiError::TooLarge(limit))
    }
}

pub async fn conclude(auditor: &Auditor, error: Option<&ApiError>) {
    match error {
        None => auditor.conclude(ActionOutcome::Done, "").await,
        Some(error @ ApiError::Unavailable(_)) => {
            auditor.conclude(ActionOutcome::Unknown, error).await
        }
        Some(error) => auditor.conclude(ActionOutcome::Refused, error).await,
    }
}

pub trait Extract: Sized + 'static {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError>;

    fn describe(_: &mut Operation<'_>) {}
}

macro_rules! extract_in_order {
    ($(($($part:ident),*))*) => {$(
        impl<$($part: Extract),*> Extract for ($($part,)*) {
            async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
                Ok(($($part::extract(incoming).await?,)*))
            }

            fn describe(operation: &mut Operation<'_>) {
                $($part::describe(operation);)*
            }
        }
    )*};
}

extract_in_order! { (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) }

/// A handler names each part of the node that it uses.
impl<T: 'static> Extract for Arc<T> {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        incoming.part()
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + 'static> Extract for Path<T> {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let loaded = incoming.request.match_info().load().map(Self);
        loaded.map_err(|_| ApiError::NotFound("there is no such object".into()))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned + JsonSchema + 'static> Extract for Query<T> {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        Ok(Self(lenient::from_query(incoming.request.query_string())?))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.add_query::<T>();
    }
}

pub struct Body<const LIMIT: usize>(pub Vec<u8>);

impl<const LIMIT: usize> Extract for Body<LIMIT> {
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let body = timeout(incoming.gate.body_timeout, incoming.read_body(LIMIT)).await;
        body.map_err(|_| ApiError::SlowBody)?.map(Self)
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.set_binary_body();
    }
}

/// Read whatever the content type. No body counts as `{}`.
pub struct Json<T, const LIMIT: usize = SMALL_BYTES, const VALUES: usize = { lenient::MAX_VALUES }>(
    pub T,
);

impl<T: DeserializeOwned + JsonSchema + 'static, const LIMIT: usize, const VALUES: usize> Extract
    for Json<T, LIMIT, VALUES>
{
    async fn extract(incoming: &mut Incoming) -> Result<Self, ApiError> {
        let Body(body) = Body::<LIMIT>::extract(incoming).await?;
        let json: &[u8] = if body.is_empty() { b"{}" } else { &body };
        Ok(Self(lenient::from_large_json(json, VALUES)?))
    }

    fn describe(operation: &mut Operation<'_>) {
        operation.set_json_body::<T>();
    }
}

pub fn limit_up_to(most: u32, name: &str, asked: u32) -> Result<u32, ApiError> {
    (1..=most)
        .contains(&asked)
        .then_some(asked)
        .ok_or_else(|| ApiError::BadRequest(format!("{name} must be from 1 to {most}")))
}
