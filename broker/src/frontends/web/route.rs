//! One route: its handler, its deadline, and what the OpenAPI document says of it.

use std::convert::identity;
use std::rc::Rc;
use std::time::Duration;

use actix_web::http::Method;
use actix_web::{Handler, HttpResponse};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use super::openapi::{Description, schema_of};
use super::{ApiError, Extract, Incoming};

/// Less than the 35 s after which TinyMQ's client gives up.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub type Answer = Result<HttpResponse, ApiError>;

/// An `async fn` that takes the arguments `A` and answers.
pub trait Handles<A>: Handler<A, Output = Answer> {}

impl<A, H: Handler<A, Output = Answer>> Handles<A> for H {}

pub struct Route {
    pub(super) description: Description,
    pub(super) is_conditional: bool,
    patience: Duration,
    handle: Rc<dyn Fn(Incoming, Duration) -> LocalBoxFuture<'static, Answer>>,
}

impl Route {
    pub fn get<A: Extract>(path: &'static str, handler: impl Handles<A>) -> Self {
        Self::new(Method::GET, path, handler)
    }

    pub fn put<A: Extract>(path: &'static str, handler: impl Handles<A>) -> Self {
        Self::new(Method::PUT, path, handler)
    }

    pub fn post<A: Extract>(path: &'static str, handler: impl Handles<A>) -> Self {
        Self::new(Method::POST, path, handler)
    }

    pub fn delete<A: Extract>(path: &'static str, handler: impl Handles<A>) -> Self {
        Self::new(Method::DELETE, path, handler)
    }

    fn new<A: Extract>(method: Method, path: &'static str, handler: impl Handles<A>) -> Self {
        let handle = Rc::new(move |mut incoming: Incoming, patience| {
            let handler = handler.clone();
            async move {
                let arguments = Box::pin(A::extract(&mut incoming)).await?;
                let answer = within(patience, handler.call(arguments))
                    .await
                    .and_then(identity);
                Box::pin(incoming.conclude_audit(answer.as_ref().err())).await;
                answer
            }
            .boxed_local()
        });
        Self {
            description: Description {
                method,
                path,
                summary: "",
                arguments: A::describe,
                responses: Vec::new(),
            },
            is_conditional: false,
            patience: PATIENCE,
            handle,
        }
    }

    /// For a handler that may take long, and keeps any deadline itself.
    pub fn patient(mut self) -> Self {
        self.patience = Duration::MAX;
        self
    }

    pub fn summary(mut self, summary: &'static str) -> Self {
        self.description.summary = summary;
        self
    }

    /// It answers with JSON in RabbitMQ's shape, which the document does not spell out.
    pub fn like_rabbitmq(self, summary: &'static str) -> Self {
        self.summary(summary)
            .answers::<serde_json::Value>(200, "In RabbitMQ's shape")
    }

    pub fn creates(self, summary: &'static str) -> Self {
        let route = self.summary(summary);
        route.or(201, "Created").or(204, "It was there")
    }

    /// It takes `If-Match` and `If-None-Match`.
    pub fn conditional(mut self) -> Self {
        self.is_conditional = true;
        self.or(
            412,
            "A precondition has failed, such as If-Match or If-None-Match",
        )
    }

    pub fn removes(self, summary: &'static str) -> Self {
        let route = self.summary(summary);
        route.or(204, "Done").or(404, "It is not there")
    }

    pub fn answers<T: JsonSchema>(mut self, status: u16, meaning: &'static str) -> Self {
        let responses = &mut self.description.responses;
        responses.push((status, meaning, Some(schema_of::<T>)));
        self
    }

    /// With no body, or with the body of an error.
    pub fn or(mut self, status: u16, meaning: &'static str) -> Self {
        self.description.responses.push((status, meaning, None));
        self
    }

    pub(super) async fn answer(&self, incoming: Incoming) -> Answer {
        (self.handle)(incoming, self.patience).await
    }
}

pub fn ok(body: impl Serialize) -> Answer {
    Ok(HttpResponse::Ok().json(body))
}

/// An `async fn` would hold `work` twice, and thousands of these wait at once.
pub fn within<T>(
    patience: Duration,
    work: impl Future<Output = T>,
) -> impl Future<Output = Result<T, ApiError>> {
    let cause = "the cluster or its database did not answer in time, so the request may or may not take effect";
    timeout(patience, work).map_err(move |_| ApiError::Unavailable(cause.into()))
}
