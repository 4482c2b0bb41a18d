//! Accepts clients, and starts an actor for each.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use actix::Context;
use actix::dev::channel::channel;
use bytes::BytesMut;
use postern_cluster::Stream;
use prometheus::IntGaugeVec;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::actor::Connection;
use super::upgrade::upgrade_if_asked;
use super::{
    Addresses, ByteStream, ConnectionResources, Listened, notice_if_vanished, proxy_header,
};
use crate::admin::Readiness;
use crate::engine::Arbiters;
use crate::frontends::web::Gate;
use crate::session::{Connections, ToConnection};

/// An accept fails when the process has no descriptor left, and would fail again at once.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAILBOX_CAPACITY: usize = 4;

#[derive(Clone)]
pub struct Acceptor {
    pub resources: Arc<ConnectionResources>,
    pub connections: Arc<Connections>,
    pub readiness: Arc<Readiness>,
    pub arbiters: Arc<Arbiters>,
    /// Of the open connections, by protocol.
    pub gauges: IntGaugeVec,
    /// Says which web pages may open a WebSocket.
    pub gate: Arc<Gate>,
}

/// What comes before a listener's protocol.
pub struct Entrance {
    pub expects_proxy_header: bool,
    /// Asked for each client, since the authorities that it trusts may change.
    pub tls: Box<dyn Fn() -> Option<TlsAcceptor>>,
}

struct Opened {
    stream: Box<dyn ByteStream>,
    /// What has been read of the protocol's own bytes.
    input: BytesMut,
    /// The addresses that a proxy has named.
    proxied: Option<Addresses>,
}

impl Acceptor {
    pub async fn listen<P: Listened>(
        &self,
        protocol: &Arc<P::Resources>,
        listener: TcpListener,
        entrance: Entrance,
    ) {
        // So that the series is there before the first client.
        self.gauges.with_label_values(&[P::NAME]);
        loop {
            let accepted = listener.accept().await;
            let started = accepted.and_then(|(socket, peer)| {
                self.serve_socket::<P>(protocol, socket, peer, &entrance)
            });
            if let Err(error) = started {
                tracing::warn!(%error, protocol = P::NAME, "cannot accept a client");
                sleep(ACCEPT_RETRY_PAUSE).await;
            }
        }
    }

    pub async fn listen_if_on<P: Listened>(
        &self,
        protocol: &Arc<P::Resources>,
        listener: Option<TcpListener>,
        entrance: Entrance,
    ) {
        match listener {
            Some(listener) => self.listen::<P>(protocol, listener, entrance).await,
            None => std::future::pending().await,
        }
    }

    fn serve_socket<P: Listened>(
        &self,
        protocol: &Arc<P::Resources>,
        socket: TcpStream,
        peer: SocketAddr,
        entrance: &Entrance,
    ) -> io::Result<()> {
        notice_if_vanished(&socket, self.resources.write_timeout)?;
        let local = socket.local_addr()?;
        let socket = socket.into_std()?;
        let (tls, expects_proxy_header) = ((entrance.tls)(), entrance.expects_proxy_header);
        let gate = self.gate.clone();
        let opening = async move {
            let mut socket = TcpStream::from_std(socket)?;
            let proxied = if expects_proxy_header {
                proxy_header::read(&mut socket).await?
            } else {
                None
            };
            let stream = Stream::accept(socket, tls.as_ref()).await?;
            let (stream, input) = match P::WEBSOCKET {
                Some(offered) => upgrade_if_asked(stream, offered, &gate).await?,
                None => (Box::new(stream) as _, BytesMut::new()),
            };
            Ok(Opened {
                stream,
                input,
                proxied,
            })
        };
        self.open::<P>(protocol.clone(), Addresses { peer, local }, opening);
        Ok(())
    }

    /// Serves one client. `opening` runs on the thread of its actor, and has the login timeout to yield the stream.
    pub fn serve<P: Listened, S: ByteStream>(
        &self,
        protocol: Arc<P::Resources>,
        addresses: Addresses,
        opening: impl Future<Output = io::Result<S>> + Send + 'static,
    ) {
        let opening = async {
            Ok(Opened {
                stream: Box::new(opening.await?),
                input: BytesMut::new(),
                proxied: None,
            })
        };
        self.open::<P>(protocol, addresses, opening);
    }

    fn open<P: Listened>(
        &self,
        protocol: Arc<P::Resources>,
        addresses: Addresses,
        opening: impl Future<Output = io::Result<Opened>> + Send + 'static,
    ) {
        // The address exists before the actor does, so that a shutdown misses no connection.
        let (sender, mailbox) = channel::<Connection>(MAILBOX_CAPACITY);
        let address = actix::Addr::new(sender);
        if let Some(obstacle) = self.readiness.obstacle_to_connecting() {
            address.do_send(ToConnection::Close(obstacle.into()));
        }
        let gauge = self.gauges.with_label_values(&[P::NAME]);
        let registration = self.connections.register(address.recipient(), gauge);
        let resources = self.resources.clone();
        self.arbiters.next().spawn(async move {
            let peer = addresses.peer;
            match timeout(resources.login_timeout, opening).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(Opened { stream, input, proxied }) => {
                    let addresses = proxied.unwrap_or(addresses);
                    let mut protocol = P::new(protocol, registration.id, addresses.peer);
                    if let Some(certificate) = stream.client_certificate() {
                        protocol.note_certificate(certificate);
                    }
                    let actor = Connection::new(resources, protocol, stream, input, addresses, registration);
                    Context::with_receiver(mailbox).run(actor);
                }
                // A load balancer's check only connects.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => tracing::warn!(%peer, %error, protocol = P::NAME, "cannot set up TLS, a WebSocket or the PROXY protocol with a client"),
            }
        });
    }
}
