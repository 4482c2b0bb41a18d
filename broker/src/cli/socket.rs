//! A client's socket, which writes and reads at once so that neither side can stall the other.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use postern_cluster::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::CliError;
use super::login::LoginArgs;
use crate::server::tls;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);
const READ_SIZE: usize = 256 << 10;

/// Connects, and has `greet` log in. `flag` is the one that gave the address.
pub async fn connect<T>(
    address: &str,
    flag: &'static str,
    login: &LoginArgs,
    greet: impl AsyncFnOnce(Stream) -> Result<T, CliError>,
) -> Result<T, CliError> {
    let unreachable = |cause: String| CliError::Unreachable {
        address: address.to_owned(),
        flag,
        cause,
    };
    let secured = address.strip_prefix("tls://");
    let connector = |_| tls::connector(login.tls_ca_file.as_deref());
    let tls = secured.map(connector).transpose()?;
    let greeting = async {
        let stream = Stream::connect(secured.unwrap_or(address), tls.as_ref()).await;
        greet(stream.map_err(|error| unreachable(error.to_string()))?).await
    };
    timeout(LOGIN_TIMEOUT, greeting)
        .await
        .map_err(|_| unreachable("the server did not answer in time".into()))?
}

#[derive(Default)]
pub struct Outgoing {
    pub bytes: Vec<u8>,
    written: usize,
}

impl Outgoing {
    /// Writes without reading, so there must be little to write.
    pub async fn flush(&mut self, stream: &mut Stream) -> Result<(), CliError> {
        let start = std::mem::replace(&mut self.written, self.bytes.len());
        let written = stream.write_all(&self.bytes[start..]).await;
        let flushed = stream.flush().await;
        written.and(flushed).map_err(CliError::Disconnected)
    }

    /// Writes until something has been read. Safe to cancel.
    pub async fn transfer(
        &mut self,
        stream: &mut Stream,
        input: &mut BytesMut,
    ) -> Result<(), CliError> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        // Moving what is left costs no more than writing has.
        if 2 * self.written >= self.bytes.len() {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
        input.reserve(READ_SIZE);
        let writing = async {
            while self.written < self.bytes.len() {
                self.written += writer.write(&self.bytes[self.written..]).await?;
            }
            writer.flush().await
        };
        // After a failed write, the read still brings the broker's reason.
        let read = tokio::select! {
            biased;
            read = writing.then(|_| std::future::pending()) => read,
            read = reader.read_buf(input) => read,
        };
        match read {
            Ok(0) => Err(CliError::Disconnected(io::ErrorKind::UnexpectedEof.into())),
            read => read.map(drop).map_err(CliError::Disconnected),
        }
    }
}
