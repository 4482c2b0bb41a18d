//! What a client's connection runs over. TCP and TLS are two cases; any other only has to read and write.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use postern_cluster::Stream;
use tokio::io::{AsyncRead, AsyncWrite};

#[derive(Clone, Copy)]
pub struct Addresses {
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

/// A stream that cannot tell may leave the methods as they are.
pub trait ByteStream: AsyncRead + AsyncWrite + Unpin + 'static {
    fn is_encrypted(&self) -> bool {
        false
    }

    /// In DER, if the client has shown one that the listener trusts.
    fn client_certificate(&self) -> Option<&[u8]> {
        None
    }

    /// False only if a read would find nothing, which spares an idle connection its buffer.
    fn may_be_readable(&self, _: &mut Context<'_>) -> bool {
        true
    }

    /// Pending only if a write would be, which spares a stalled client's large message from being read again.
    fn poll_writable(&self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl ByteStream for Stream {
    fn is_encrypted(&self) -> bool {
        self.tls_state().is_some()
    }

    fn client_certificate(&self) -> Option<&[u8]> {
        Some(self.tls_state()?.peer_certificates()?.first()?)
    }

    fn may_be_readable(&self, context: &mut Context<'_>) -> bool {
        Stream::may_be_readable(self, context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_write_ready(context)
    }
}
