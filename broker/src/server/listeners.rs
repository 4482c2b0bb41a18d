//! A node's ports. They are bound before anything slow starts, so that a taken one is reported at once.

use std::io;
use std::net::{SocketAddr, TcpListener};

use actix_web::{App, HttpServer, web};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::ServerConfig;
use tokio::net::TcpSocket;

use super::ServeError;
use crate::server::settings::Settings;

const BACKLOG: u32 = 4096;
const MAX_HTTP_CONNECTIONS: usize = 1024;

pub struct Listeners {
    pub native: TcpListener,
    pub amqp: TcpListener,
    pub mqtt: Option<TcpListener>,
    pub stomp: Option<TcpListener>,
    pub http: TcpListener,
    pub management: TcpListener,
    pub metrics: TcpListener,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self, ServeError> {
        raise_descriptor_limit();
        let bind = |key, address| {
            listen(address).map_err(|cause| ServeError::Listen {
                key,
                address,
                cause,
            })
        };
        let bind_if_on = |key, address: Option<SocketAddr>| {
            address.map(|address| bind(key, address)).transpose()
        };
        Ok(Self {
            native: bind("native_addr", settings.native_addr)?,
            amqp: bind("amqp_addr", settings.amqp_addr)?,
            mqtt: bind_if_on("mqtt_addr", settings.mqtt_addr)?,
            stomp: bind_if_on("stomp_addr", settings.stomp_addr)?,
            http: bind("http_addr", settings.http_addr)?,
            management: bind("management_addr", settings.management_addr)?,
            metrics: bind("metrics_addr", settings.metrics_addr)?,
        })
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

/// The usual soft limit of 1,024 is far below `max_connections`.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

/// For operators and probes, on one thread.
pub fn serve_http(
    listeners: impl IntoIterator<Item = (TcpListener, Option<ServerConfig>)>,
    routes: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static,
) -> io::Result<()> {
    let server = HttpServer::new(move || App::new().configure(&routes));
    let mut server = server
        .workers(1)
        .max_connections(MAX_HTTP_CONNECTIONS)
        .disable_signals();
    for (listener, tls) in listeners {
        server = match tls {
            Some(tls) => server.listen_rustls_0_23(listener, tls)?,
            None => server.listen(listener)?,
        };
    }
    actix_rt::spawn(server.run());
    Ok(())
}
