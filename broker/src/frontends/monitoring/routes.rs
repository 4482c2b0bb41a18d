//! `/metrics`, `/healthz` and `/readyz`, which need no login.

use std::sync::{Arc, OnceLock};

use actix_web::{HttpRequest, HttpResponse, web};

use super::{Monitored, scrape};

/// Empty while the node is starting, when probes must be answered all the same.
pub type Probed = OnceLock<Arc<Monitored>>;

const STARTING: &str = "starting\n";

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .route("/metrics", web::get().to(metrics))
        .route(
            "/metrics/{endpoint:per-object|detailed}",
            web::get().to(metrics),
        )
        .route("/healthz", web::get().to(async || "ok\n"))
        .route("/readyz", web::get().to(readiness));
}

async fn metrics(
    probed: web::Data<Probed>,
    request: HttpRequest,
) -> actix_web::Result<HttpResponse> {
    let Some(node) = probed.get().cloned() else {
        return Ok(HttpResponse::ServiceUnavailable().body(STARTING));
    };
    let endpoint = request.match_info().get("endpoint").map(str::to_owned);
    if endpoint.is_some() && !node.has_rabbitmq_series {
        return Ok(HttpResponse::NotFound().body("this path needs the setting rabbitmq_metrics\n"));
    }
    let query = web::Query::<Vec<(String, String)>>::from_query(request.query_string())?.0;
    let vhosts: Vec<_> = query
        .into_iter()
        .filter(|(name, _)| name == "vhost")
        .map(|(_, vhost)| vhost)
        .collect();
    let text = web::block(move || match endpoint.as_deref() {
        Some("detailed") => scrape::render_detailed(&node, &vhosts),
        endpoint => scrape::render(&node, endpoint.unwrap_or("aggregated")),
    })
    .await?;
    let text = text.map_err(actix_web::error::ErrorInternalServerError)?;
    Ok(HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(text))
}

async fn readiness(probed: web::Data<Probed>) -> HttpResponse {
    let obstacle = match probed.get() {
        Some(node) => node.readiness.obstacle_to_serving(),
        None => Some(STARTING.trim_end()),
    };
    match obstacle {
        Some(obstacle) => HttpResponse::ServiceUnavailable().body(format!("{obstacle}\n")),
        None => HttpResponse::Ok().body("ready\n"),
    }
}
