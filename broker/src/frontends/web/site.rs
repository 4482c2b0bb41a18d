//! Serves a table of routes.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::http::Uri;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, web};
use serde_json::Value;

use super::openapi::{SchemaOf, document};
use super::{Answer, ApiError, Gate, Incoming, Route};

#[derive(Clone, Copy)]
pub struct Site {
    pub title: &'static str,
    pub document_path: &'static str,
    pub routes: fn() -> Vec<Route>,
    /// Says why there is no route for a path.
    pub explain_missing: fn(&str) -> String,
    pub error_body: fn(&ApiError) -> Value,
    pub error_schema: SchemaOf,
}

impl Site {
    /// Of two paths that match a request, the one that comes first in the table counts.
    pub fn mount(self, gate: &Arc<Gate>, config: &mut web::ServiceConfig) {
        let describe =
            move |_: Arc<Gate>| async move { Ok(HttpResponse::Ok().json(document(self))) };
        config.app_data(gate.clone());
        let mut by_path: Vec<Vec<Route>> = Vec::new();
        for route in
            (self.routes)()
                .into_iter()
                .chain([Route::get(self.document_path, "", describe)])
        {
            match by_path
                .iter_mut()
                .find(|siblings| siblings[0].path == route.path)
            {
                Some(siblings) => siblings.push(route),
                None => by_path.push(vec![route]),
            }
        }
        let handler = |routes: Vec<Route>| {
            let gate = gate.clone();
            let routes = Rc::<[Route]>::from(routes);
            web::to(move |request: HttpRequest, payload: web::Payload| {
                self.respond(
                    routes.clone(),
                    Incoming::new(gate.clone(), request, payload),
                )
            })
        };
        for siblings in by_path {
            config.service(web::resource(siblings[0].path).route(handler(siblings)));
        }
        config.default_service(handler(Vec::new()));
    }

    async fn respond(self, routes: Rc<[Route]>, incoming: Incoming) -> HttpResponse {
        // A browser would answer the challenge with a dialog of its own, over the console's login page.
        let may_challenge = incoming
            .header("sec-fetch-mode")
            .is_none_or(|mode| mode == "navigate");
        let mut response = self
            .dispatch(&routes, incoming)
            .await
            .unwrap_or_else(|error| {
                let mut response = HttpResponse::build(error.kind().0);
                match &error {
                    ApiError::Unauthorized(_) if may_challenge => response
                        .insert_header((header::WWW_AUTHENTICATE, "Basic realm=\"Postern\"")),
                    ApiError::WrongMethod(allowed) => {
                        response.insert_header((header::ALLOW, allowed.as_str()))
                    }
                    ApiError::Throttled(throttled) => {
                        response.insert_header((header::RETRY_AFTER, throttled.seconds))
                    }
                    _ => &mut response,
                }
                .json((self.error_body)(&error))
            });
        response
            .headers_mut()
            .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response.headers_mut().insert(
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        );
        response
    }

    async fn dispatch(self, routes: &[Route], incoming: Incoming) -> Answer {
        refuse_other_sites(&incoming)?;
        match routes
            .iter()
            .find(|route| route.method == incoming.request.method())
        {
            Some(route) => route.answer(incoming).await,
            None if routes.is_empty() => Err(ApiError::NotFound((self.explain_missing)(
                incoming.request.path(),
            ))),
            None => {
                let allowed: Vec<_> = routes.iter().map(|route| route.method.as_str()).collect();
                Err(ApiError::WrongMethod(allowed.join(", ")))
            }
        }
    }
}

/// A web page could otherwise use local mode, or a password that the browser remembers.
fn refuse_other_sites(incoming: &Incoming) -> Result<(), ApiError> {
    let is_local_mode = incoming.gate.is_local_mode;
    let given = |name| {
        incoming
            .request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let (host, origin) = (given(header::HOST), given(header::ORIGIN));
    let is_other_origin = origin
        .is_some_and(|origin| origin.split_once("://").map(|(_, authority)| authority) != host);
    // A proxy may change the Host, so where the browser says itself whose page this is, that counts.
    let fetch_site = incoming.header("sec-fetch-site");
    let cause = if is_local_mode && !host.is_none_or(names_loopback) {
        "in local mode, the Host header must name this machine's loopback"
    } else if matches!(fetch_site, Some("cross-site" | "same-site"))
        || (is_other_origin && (is_local_mode || fetch_site.is_none()))
    {
        "a request from another Origin is refused"
    } else {
        return Ok(());
    };
    Err(ApiError::Forbidden(cause.into()))
}

fn names_loopback(authority: &str) -> bool {
    let uri = authority.parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
