//! A client's socket, which writes and reads at once so that neither side can stall the other.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::CliError;

const GREETING_PATIENCE: Duration = Duration::from_secs(15);
const READ_SIZE: usize = 256 << 10;

/// Connects, and has `greet` log in. `flag` is the one that gave the address.
pub async fn connect<T>(
    address: &str,
    flag: &'static str,
    greet: impl AsyncFnOnce(TcpStream) -> Result<T, CliError>,
) -> Result<T, CliError> {
    let unreachable = |cause: String| CliError::Unreachable { address: address.to_owned(), flag, cause };
    let greeting = async {
        let stream = TcpStream::connect(address).await.map_err(|error| unreachable(error.to_string()))?;
        stream.set_nodelay(true)?;
        greet(stream).await
    };
    timeout(GREETING_PATIENCE, greeting).await.map_err(|_| unreachable("it did not answer".into()))?
}

#[derive(Default)]
pub struct Outgoing {
    pub bytes: Vec<u8>,
    written: usize,
}

impl Outgoing {
    /// Writes without reading, so there must be little to write.
    pub async fn flush(&mut self, stream: &mut TcpStream) -> Result<(), CliError> {
        let start = std::mem::replace(&mut self.written, self.bytes.len());
        stream.write_all(&self.bytes[start..]).await.map_err(CliError::Disconnected)
    }

    /// Writes until something has been read. Safe to cancel.
    pub async fn transfer(&mut self, stream: &mut TcpStream, input: &mut BytesMut) -> Result<(), CliError> {
        let (mut reader, mut writer) = stream.split();
        self.bytes.drain(..std::mem::take(&mut self.written));
        input.reserve(READ_SIZE);
        loop {
            tokio::select! {
                biased;
                // After a failed write, the read still brings the broker's reason.
                Ok(count) = writer.write(&self.bytes[self.written..]), if self.written < self.bytes.len() => {
                    self.written += count;
                }
                read = reader.read_buf(input) => return match read {
                    Ok(0) => Err(CliError::Disconnected(io::ErrorKind::UnexpectedEof.into())),
                    read => read.map(drop).map_err(CliError::Disconnected),
                },
            }
        }
    }
}
