use std::rc::Rc;
use std::time::Duration;

use actix_web::http::Method;
use actix_web::{Handler, HttpResponse};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use tokio::time::timeout;

use super::openapi::{Response, schema_of};
use super::{ApiError, Extract, Incoming, Operation};

/// Less than the 35 s after which TinyMQ's client gives up.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub type Answer = Result<HttpResponse, ApiError>;

pub struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    pub(super) describe: fn(&mut Operation<'_>),
    pub(super) responses: Vec<Response>,
    patience: Duration,
    handle: Rc<dyn Fn(Incoming, Duration) -> LocalBoxFuture<'static, Answer>>,
}

macro_rules! methods {
    ($($name:ident $method:ident,)*) => {$(
        pub fn $name<A: Extract>(path: &'static str, summary: &'static str, handler: impl Handler<A, Output = Answer>) -> Self {
            Self::new(Method::$method, path, summary, handler)
        }
    )*};
}

impl Route {
    methods! { get GET, put PUT, post POST, delete DELETE, }

    fn new<A: Extract>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<A, Output = Answer>,
    ) -> Self {
        let handle = Rc::new(move |mut incoming: Incoming, patience| {
            let handler = handler.clone();
            async move {
                let arguments = Box::pin(A::extract(&mut incoming)).await?;
                within(patience, handler.call(arguments)).await?
            }
            .boxed_local()
        });
        Self {
            method,
            path,
            summary,
            describe: A::describe,
            responses: Vec::new(),
            patience: PATIENCE,
            handle,
        }
    }

    /// For a handler that may take long, and keeps any deadline itself.
    pub fn patient(self) -> Self {
        Self {
            patience: Duration::MAX,
            ..self
        }
    }

    pub fn answers<T: JsonSchema>(mut self, status: u16, meaning: &'static str) -> Self {
        self.responses.push(Response {
            status,
            meaning,
            schema: Some(schema_of::<T>),
        });
        self
    }

    /// With no body, or with the body of an error.
    pub fn or(mut self, status: u16, meaning: &'static str) -> Self {
        self.responses.push(Response {
            status,
            meaning,
            schema: None,
        });
        self
    }

    pub(super) async fn answer(&self, incoming: Incoming) -> Answer {
        (self.handle)(incoming, self.patience).await
    }
}

/// An `async fn` would hold `work` twice, and thousands of these wait at once.
pub fn within<T>(
    patience: Duration,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, ApiError>> {
    let cause = "the cluster or its database did not answer in time, so the request may or may not take effect";
    timeout(patience, work).map_err(move |_| ApiError::Unavailable(cause.into()))
}
