//! The real network between nodes: TCP, with or without TLS.

use std::io;
use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, StreamExt};
use tokio::net::TcpListener;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::transport::{Accepted, Incoming, PeerStream, Transport};
use crate::stream::Stream;

#[derive(Clone)]
pub struct PeerTls {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
}

pub struct TcpTransport(pub Option<PeerTls>);

impl Transport for TcpTransport {
    fn connect(&self, address: String) -> BoxFuture<'_, io::Result<Box<dyn PeerStream>>> {
        let tls = self.0.as_ref().map(|tls| &tls.connector);
        Box::pin(async move { Stream::connect(&address, tls).await.map(boxed) })
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Incoming>> {
        let tls = self.0.as_ref().map(|tls| tls.acceptor.clone());
        Box::pin(async move {
            let listener = TcpListener::bind(address).await?;
            let sockets = stream::poll_fn(move |context| listener.poll_accept(context).map(Some));
            let incoming = sockets.map(move |accepted| {
                let (socket, from) = accepted?;
                let tls = tls.clone();
                let opening = async move { Stream::accept(socket, tls.as_ref()).await.map(boxed) };
                let opening = Box::pin(opening);
                Ok(Accepted { from, opening })
            });
            Ok(incoming.boxed())
        })
    }
}

fn boxed(stream: Stream) -> Box<dyn PeerStream> {
    Box::new(stream)
}

impl PeerStream for Stream {
    fn move_here(&mut self) -> io::Result<()> {
        self.register_here()
    }
}
