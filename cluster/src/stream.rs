//! A TCP connection, with or without TLS.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::rustls::CommonState;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use tokio_util::either::Either;

/// What is written may wait in it until it is flushed.
pub struct Stream(Either<TcpStream, Box<TlsStream<TcpStream>>>);

impl Stream {
    /// With TLS, the certificate must name the host in `address`.
    pub async fn connect(address: &str, tls: Option<&TlsConnector>) -> io::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = tls else {
            return Ok(Self(Either::Left(socket)));
        };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let host = host.trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let encrypted = tls.connect(name, socket).await?;
        Ok(Self(Either::Right(Box::new(encrypted.into()))))
    }

    pub async fn accept(socket: TcpStream, tls: Option<&TlsAcceptor>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self(match tls {
            None => Either::Left(socket),
            Some(tls) => Either::Right(Box::new(Box::pin(tls.accept(socket)).await?.into())),
        }))
    }

    pub fn socket(&self) -> &TcpStream {
        match &self.0 {
            Either::Left(socket) => socket,
            Either::Right(tls) => tls.get_ref().0,
        }
    }

    /// `None` without TLS.
    pub fn tls_state(&self) -> Option<&CommonState> {
        match &self.0 {
            Either::Left(_) => None,
            Either::Right(tls) => Some(tls.get_ref().1),
        }
    }

    /// False only if a read would find nothing, which spares the caller a buffer.
    pub fn may_be_readable(&self, context: &mut Context<'_>) -> bool {
        matches!(self.0, Either::Right(_)) || self.socket().poll_read_ready(context).is_ready()
    }

    /// From now on the calling thread's runtime watches the socket.
    pub(crate) fn register_here(&mut self) -> io::Result<()> {
        let moved = TcpStream::from_std(self.socket().as_fd().try_clone_to_owned()?.into())?;
        match &mut self.0 {
            Either::Left(socket) => *socket = moved,
            Either::Right(tls) => *tls.get_mut().0 = moved,
        }
        Ok(())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
