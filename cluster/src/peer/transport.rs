//! The network between nodes. Every peer connection is opened and accepted through a [`Transport`], so that a test
//! can supply its own.

use std::io;
use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

pub trait Transport: Send + Sync {
    /// `address` is one of those in `peers`.
    fn connect(&self, address: String) -> BoxFuture<'_, io::Result<Box<dyn PeerStream>>>;

    fn listen(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Incoming>>;
}

pub type Incoming = BoxStream<'static, io::Result<Accepted>>;

pub struct Accepted {
    pub from: SocketAddr,
    /// Finishes opening it, as with a TLS handshake. This is awaited apart, so that it holds up no other connection.
    pub opening: BoxFuture<'static, io::Result<Box<dyn PeerStream>>>,
}

/// One connection. What is written may wait in it until it is flushed.
pub trait PeerStream: AsyncRead + AsyncWrite + Send + Sync + Unpin {
    /// From now on the calling thread's runtime watches the connection.
    fn move_here(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PeerStream for DuplexStream {}
