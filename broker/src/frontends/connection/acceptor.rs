//! Accepts clients, and starts an actor for each.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use actix::Context;
use actix::dev::channel::channel;
use postern_cluster::Stream;
use prometheus::IntGaugeVec;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::actor::Connection;
use super::{Addresses, ByteStream, ConnectionResources, Protocol, notice_if_vanished};
use crate::admin::Readiness;
use crate::engine::Arbiters;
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
}

impl Acceptor {
    pub async fn listen<P: Protocol>(
        &self,
        protocol: &Arc<P::Resources>,
        listener: TcpListener,
        tls: Option<TlsAcceptor>,
    ) {
        // So that the series is there before the first client.
        self.gauges.with_label_values(&[P::NAME]);
        loop {
            let accepted = listener.accept().await;
            let started = accepted.and_then(|(socket, peer)| {
                self.serve_socket::<P>(protocol, socket, peer, tls.clone())
            });
            if let Err(error) = started {
                tracing::warn!(%error, protocol = P::NAME, "cannot accept a client");
                sleep(ACCEPT_RETRY_PAUSE).await;
            }
        }
    }

    fn serve_socket<P: Protocol>(
        &self,
        protocol: &Arc<P::Resources>,
        socket: TcpStream,
        peer: SocketAddr,
        tls: Option<TlsAcceptor>,
    ) -> io::Result<()> {
        notice_if_vanished(&socket, self.resources.write_timeout)?;
        let local = socket.local_addr()?;
        let socket = socket.into_std()?;
        let opening =
            async move { Stream::accept(TcpStream::from_std(socket)?, tls.as_ref()).await };
        self.serve::<P, _>(protocol.clone(), Addresses { peer, local }, opening);
        Ok(())
    }

    /// Serves one client. `opening` runs on the thread of its actor, and has the login timeout to yield the stream.
    pub fn serve<P: Protocol, S: ByteStream>(
        &self,
        protocol: Arc<P::Resources>,
        addresses: Addresses,
        opening: impl Future<Output = io::Result<S>> + Send + 'static,
    ) {
        // The address exists before the actor does, so that a shutdown misses no connection.
        let (sender, mailbox) = channel::<Connection<P>>(MAILBOX_CAPACITY);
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
                Ok(stream) => {
                    let protocol = P::new(protocol, registration.id, peer);
                    let actor = Connection::new(resources, protocol, Box::new(stream), addresses, registration);
                    Context::with_receiver(mailbox).run(actor);
                }
                // A load balancer's check only connects.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => tracing::warn!(%peer, %error, protocol = P::NAME, "cannot set up TLS with a client"),
            }
        });
    }
}
