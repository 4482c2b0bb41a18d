//! The server of HTTP messaging, and the parts that its handlers may ask for.

use std::any::Any;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::{Extensions, ServerHandle};
use actix_web::web::ServiceConfig;
use actix_web::{App, HttpServer};
use postern_protocol::http::TopicSettings;
use prometheus::IntGauge;
use rustls::ServerConfig;

use super::SITE;
use crate::admin::{AuditTrail, ClusterStats, MessageTools, Readiness};
use crate::frontends::connection::notice_if_vanished;
use crate::frontends::web::Gate;
use crate::session::Sessions;

/// Longer than clients and load balancers keep an idle connection, so that no request meets one that is closing.
const KEEP_ALIVE: Duration = Duration::from_secs(120);

/// What HTTP messaging is handed.
#[derive(Clone)]
pub struct HttpResources {
    pub gate: Arc<Gate>,
    pub sessions: Arc<Sessions>,
    pub tools: Arc<MessageTools>,
    pub audit: Arc<AuditTrail>,
    pub readiness: Arc<Readiness>,
    pub stats: Arc<ClusterStats>,
    /// Of a topic that is created by its first use.
    pub topic_defaults: TopicSettings,
    pub open_connections: IntGauge,
    pub max_connections: usize,
    pub login_timeout: Duration,
}

impl HttpResources {
    pub fn mount(&self, config: &mut ServiceConfig) {
        config
            .app_data(self.sessions.clone())
            .app_data(self.tools.clone())
            .app_data(self.audit.clone())
            .app_data(self.readiness.clone())
            .app_data(self.stats.clone())
            .app_data(Arc::new(self.topic_defaults));
        SITE.mount(&self.gate, config);
    }
}

pub fn serve(
    resources: HttpResources,
    listener: TcpListener,
    tls: Option<ServerConfig>,
) -> io::Result<ServerHandle> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let gauge = resources.open_connections.clone();
    // Each accepted socket inherits this.
    notice_if_vanished(&listener, resources.gate.body_timeout)?;
    let on_connect = move |_: &dyn Any, extensions: &mut Extensions| {
        gauge.inc();
        extensions.insert(Counted(gauge.clone()));
    };
    let shared = resources.clone();
    let server = HttpServer::new(move || App::new().configure(|config| shared.mount(config)))
        .workers(workers)
        .max_connections(resources.max_connections.div_ceil(workers))
        .client_request_timeout(resources.login_timeout)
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
