//! Which web pages may call. Any other could use local mode, or a password that the browser remembers.

use std::net::IpAddr;

use actix_web::HttpResponse;
use actix_web::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, HeaderMap, HeaderValue, ORIGIN,
};
use actix_web::http::{Method, Uri};

use super::{Gate, Incoming};

/// The request's origin, if it is one of the other sites that may call.
pub fn listed_origin(incoming: &Incoming) -> Option<HeaderValue> {
    let origin = incoming.request.headers().get(ORIGIN)?;
    let listed = incoming.gate.origins.as_ref()?;
    listed
        .iter()
        .any(|each| origin == each)
        .then(|| origin.clone())
}

/// Lets the page read the answer.
pub fn allow(origin: HeaderValue, headers: &mut HeaderMap) {
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("Retry-After"),
    );
}

/// The answer to a browser that asks whether it may send a request.
pub fn preflight(incoming: &Incoming) -> Option<HttpResponse> {
    let asked = incoming.request.headers();
    let method = asked.get(ACCESS_CONTROL_REQUEST_METHOD)?;
    listed_origin(incoming).filter(|_| incoming.request.method() == Method::OPTIONS)?;
    let mut answer = HttpResponse::NoContent();
    answer.insert_header((ACCESS_CONTROL_ALLOW_METHODS, method.clone()));
    answer.insert_header((ACCESS_CONTROL_MAX_AGE, 600));
    if let Some(names) = asked.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        answer.insert_header((ACCESS_CONTROL_ALLOW_HEADERS, names.clone()));
    }
    Some(answer.finish())
}

/// `header` gives a request's header by its name. Fails with the cause.
pub fn refuse_other_sites<'a>(
    gate: &Gate,
    header: impl Fn(&str) -> Option<&'a str>,
) -> Result<(), &'static str> {
    let (host, origin) = (header("host"), header("origin"));
    let is_other_origin = origin
        .is_some_and(|origin| origin.split_once("://").map(|(_, authority)| authority) != host);
    // A proxy may change the Host, so where the browser says itself whose page this is, that counts.
    let fetch_site = header("sec-fetch-site");
    let is_other_site = matches!(fetch_site, Some("cross-site" | "same-site"))
        || (is_other_origin && (gate.is_local_mode || fetch_site.is_none()));
    let is_listed = gate
        .origins
        .iter()
        .flatten()
        .any(|each| origin == Some(each));
    if gate.is_local_mode && !host.is_none_or(names_loopback) {
        Err("in local mode, the Host header must be localhost or a loopback address")
    } else if !is_other_site || is_listed {
        Ok(())
    } else if gate.origins.is_some() {
        Err("a request from another Origin is refused, unless the setting http_origins lists it")
    } else {
        Err("a request from another Origin is refused")
    }
}

fn names_loopback(authority: &str) -> bool {
    let uri = authority.parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
