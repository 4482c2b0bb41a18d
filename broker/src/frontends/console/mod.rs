//! The web console: static files, built into the binary, that call the management API.

use actix_web::http::header;
use actix_web::{HttpResponse, web};
use rust_embed::Embed;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

#[derive(Embed)]
#[folder = "src/frontends/console/assets"]
struct Assets;

pub fn routes(config: &mut web::ServiceConfig) {
    let asset = async |path: web::Path<String>| serve(&path);
    config.route("/", web::get().to(async || serve("index.html")));
    config.route("/console/{path:.*}", web::get().to(asset));
}

fn serve(path: &str) -> HttpResponse {
    let Some(file) = Assets::get(path) else {
        return HttpResponse::NotFound().finish();
    };
    HttpResponse::Ok()
        .content_type(format!("{}; charset=utf-8", file.metadata.mimetype()))
        .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::REFERRER_POLICY, "same-origin"))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .body(file.data.into_owned())
}
