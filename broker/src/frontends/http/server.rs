use std::any::Any;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::{Extensions, ServerHandle};
use actix_web::{App, HttpServer};
use prometheus::IntGauge;
use rustls::ServerConfig;

use super::SITE;
use crate::frontends::connection::notice_if_vanished;
use crate::server::node::Node;

/// Longer than clients and load balancers keep an idle connection, so that no request meets one that is closing.
const KEEP_ALIVE: Duration = Duration::from_secs(120);

pub fn serve(
    node: &Arc<Node>,
    listener: TcpListener,
    tls: Option<ServerConfig>,
) -> io::Result<ServerHandle> {
    let (settings, workers) = (
        &node.settings,
        std::thread::available_parallelism().map_or(1, usize::from),
    );
    let gauge = node.metrics.connections.with_label_values(&["http"]);
    // Each accepted socket inherits this.
    notice_if_vanished(&listener, settings.write_timeout)?;
    let on_connect = move |_: &dyn Any, extensions: &mut Extensions| {
        gauge.inc();
        extensions.insert(Counted(gauge.clone()));
    };
    let shared = node.clone();
    let server =
        HttpServer::new(move || App::new().configure(|config| SITE.mount(&shared, config)))
            .workers(workers)
            .max_connections(settings.max_connections.div_ceil(workers))
            .client_request_timeout(settings.login_timeout)
            .keep_alive(KEEP_ALIVE)
            .tcp_nodelay(true)
            // Only so does a poll end when its client has gone.
            .h1_allow_half_closed(false)
            .on_connect(on_connect)
            .disable_signals();
    let server = match tls {
        Some(tls) => server.listen_rustls_0_23(listener, tls)?.run(),
        None => server.listen(listener)?.run(),
    };
    let handle = server.handle();
    actix_rt::spawn(server);
    Ok(handle)
}

struct Counted(IntGauge);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
