//! The tunnel's connection to the server.

use std::io;
use std::net::IpAddr;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use crate::servers::address::{Address, Host, socket_folder, socket_in};
use crate::servers::failure::Failure;
use crate::servers::tls::{Tls, TlsProblem, handshake};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const LONGEST_LOGIN_MESSAGE: usize = 64 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Upstream {
    /// Not buffered, so that nothing sent before the handshake can pass for part of the session.
    pub stream: Box<dyn Stream>,
    /// The server's, with TLS.
    pub certificate: Option<Vec<u8>>,
}

impl Upstream {
    pub async fn connect(address: &Address, tls: Option<&Tls>) -> Result<Self, Failure> {
        let (name, ip) = match &address.host {
            Host::Tcp { name, ip } => (name, *ip),
            Host::Socket(host) => {
                let path = socket_in(&socket_folder(host), address.port);
                return Ok(Self::plain(UnixStream::connect(path).await?));
            }
        };
        let dial = || dial(name, ip, address.port);
        let Some(tls) = tls else {
            return Ok(Self::plain(dial().await?));
        };
        if tls.starts_directly {
            match Self::encrypted(dial().await?, tls).await {
                // A server before 17 hangs up or answers in plain text. To ask it first is no less safe.
                Err(Failure::Network(_) | Failure::Tls(TlsProblem::Handshake(_))) => {}
                outcome => return outcome,
            }
        }
        let mut socket = dial().await?;
        socket.write_all(&SSL_REQUEST).await?;
        match socket.read_u8().await? {
            b'S' => Self::encrypted(socket, tls).await,
            b'N' => Err(Failure::NoTls),
            _ => Err(Failure::Garbled),
        }
    }

    pub fn plain(stream: impl Stream + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            certificate: None,
        }
    }

    async fn encrypted(socket: TcpStream, tls: &Tls) -> Result<Self, Failure> {
        let stream = handshake(tls, socket).await?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let certificate = chain.first().map(|first| first.to_vec());
        Ok(Self {
            stream: Box::new(stream),
            certificate,
        })
    }

    pub async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.stream.write_all(message).await?;
        self.stream.flush().await
    }

    /// The code and the rest of the next authentication request.
    pub async fn next_request(&mut self) -> Result<(u32, Vec<u8>), Failure> {
        loop {
            let kind = self.stream.read_u8().await?;
            let length = (self.stream.read_u32().await? as usize).checked_sub(4);
            let length = length.filter(|length| *length <= LONGEST_LOGIN_MESSAGE);
            let mut body = vec![0; length.ok_or(Failure::Garbled)?];
            self.stream.read_exact(&mut body).await?;
            match (kind, body.split_first_chunk()) {
                (b'R', Some((code, rest))) => return Ok((u32::from_be_bytes(*code), rest.into())),
                (b'E', _) => {
                    return Err(Failure::Server {
                        code: field(&body, b'C'),
                        message: field(&body, b'M'),
                    });
                }
                (b'N', _) => {}
                _ => return Err(Failure::Garbled),
            }
        }
    }
}

async fn dial(name: &str, ip: Option<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let socket = match ip {
        Some(ip) => TcpStream::connect((ip, port)).await?,
        None => TcpStream::connect((name, port)).await?,
    };
    socket.set_nodelay(true)?;
    Ok(socket)
}

fn field(error_response: &[u8], tag: u8) -> String {
    let text = error_response
        .split(|byte| *byte == 0)
        .find_map(|field| field.strip_prefix(&[tag]));
    String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
}
