//! Serves a table of routes.

use std::rc::Rc;
use std::sync::Arc;

use actix_web::http::Method;
use actix_web::http::header::{
    ALLOW, CACHE_CONTROL, HeaderValue, IF_MATCH, IF_NONE_MATCH, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use actix_web::{HttpRequest, HttpResponse, web};
use serde_json::Value;

use super::columns::Columns;
use super::openapi::{SchemaOf, document};
use super::{Answer, ApiError, Gate, Incoming, Route, ok, origins};

#[derive(Clone, Copy)]
pub struct Site {
    pub title: &'static str,
    pub document_path: &'static str,
    pub routes: fn() -> Vec<Route>,
    /// Says why there is no route for a path.
    pub explain_missing: fn(&str) -> String,
    pub error_body: fn(&ApiError) -> Value,
    pub error_schema: SchemaOf,
    /// A path may end with a slash, and `?columns=` picks an answer's fields.
    pub is_like_rabbitmq: bool,
}

impl Site {
    /// Of two paths that match a request, the one that comes first in the table counts.
    pub fn mount(self, gate: &Arc<Gate>, config: &mut web::ServiceConfig) {
        config.app_data(gate.clone());
        let mut routes = (self.routes)();
        let describe = move |_: Arc<Gate>| async move { ok(self.document()) };
        routes.push(Route::get(self.document_path, describe));
        let mut by_path: Vec<(&str, Vec<Route>)> = Vec::new();
        for route in routes {
            let path = route.description.path;
            match by_path.iter_mut().find(|(other, _)| *other == path) {
                Some((_, siblings)) => siblings.push(route),
                None => by_path.push((path, vec![route])),
            }
        }
        let handler = |routes: Vec<Route>| {
            let gate = gate.clone();
            let routes = Rc::<[Route]>::from(routes);
            web::to(move |request: HttpRequest, payload: web::Payload| {
                let incoming = Incoming::new(gate.clone(), request, payload);
                self.respond(routes.clone(), incoming)
            })
        };
        for (path, siblings) in by_path {
            let mut spellings = vec![path.to_owned()];
            spellings.extend(self.is_like_rabbitmq.then(|| format!("{path}/")));
            config.service(web::resource(spellings).route(handler(siblings)));
        }
        config.default_service(handler(Vec::new()));
    }

    fn document(self) -> Value {
        let routes = (self.routes)().into_iter().map(|route| route.description);
        document(self.title, self.error_schema, routes.collect())
    }

    async fn respond(self, routes: Rc<[Route]>, incoming: Incoming) -> HttpResponse {
        // A browser would answer the challenge with a dialog of its own, over the console's login page.
        let fetch_mode = incoming.header("sec-fetch-mode");
        let may_challenge = fetch_mode.is_none_or(|mode| mode == "navigate");
        let origin = origins::listed_origin(&incoming);
        let answer = self.dispatch(&routes, incoming).await;
        let mut response = answer.unwrap_or_else(|error| self.refuse(&error, may_challenge));
        let headers = response.headers_mut();
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if let Some(origin) = origin {
            origins::allow(origin, headers);
        }
        response
    }

    fn refuse(self, error: &ApiError, may_challenge: bool) -> HttpResponse {
        let mut response = HttpResponse::build(error.kind().0);
        let response = match error {
            ApiError::Unauthorized(_) if may_challenge => {
                response.insert_header((WWW_AUTHENTICATE, "Basic realm=\"Postern\""))
            }
            ApiError::WrongMethod(allowed) => response.insert_header((ALLOW, allowed.as_str())),
            ApiError::Throttled(wait) => response.insert_header((RETRY_AFTER, wait.seconds)),
            _ => &mut response,
        };
        response.json((self.error_body)(error))
    }

    async fn dispatch(self, routes: &[Route], incoming: Incoming) -> Answer {
        let header = |name: &str| {
            Some(
                incoming
                    .request
                    .headers()
                    .get(name)?
                    .to_str()
                    .unwrap_or_default(),
            )
        };
        origins::refuse_other_sites(&incoming.gate, header)
            .map_err(|cause| ApiError::Forbidden(cause.into()))?;
        if let Some(answer) = origins::preflight(&incoming) {
            return Ok(answer);
        }
        let request = &incoming.request;
        let methods = routes.iter().map(|route| &route.description.method);
        if let Some(index) = methods.clone().position(|each| each == request.method()) {
            let has_condition = [IF_MATCH, IF_NONE_MATCH]
                .iter()
                .any(|name| request.headers().contains_key(name));
            if has_condition
                && self.is_like_rabbitmq
                && request.method() != Method::GET
                && !routes[index].is_conditional
            {
                return Err(ApiError::bad(
                    "this request supports neither If-Match nor If-None-Match",
                ));
            }
            let columns = Columns::asked_in(request).filter(|_| self.is_like_rabbitmq);
            let response = routes[index].answer(incoming).await?;
            Ok(match columns {
                Some(columns) => columns.pick_from(response),
                None => response,
            })
        } else if routes.is_empty() {
            Err(ApiError::NotFound((self.explain_missing)(request.path())))
        } else {
            let allowed: Vec<_> = methods.map(Method::as_str).collect();
            Err(ApiError::WrongMethod(allowed.join(", ")))
        }
    }
}
