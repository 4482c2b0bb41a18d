//! A session whose TLS and authentication are done here, for sqlx.
//!
//! sqlx takes neither a stream nor a certificate verifier, and has no channel binding. So it is given a Unix socket of
//! this process, on which it seems to be let in without a password, and a task carries the bytes from there on.

mod authentication;
mod demands;
mod entrance;
mod upstream;

use std::io;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;

pub use self::authentication::Credentials;
pub use self::demands::Demands;
use self::entrance::Entrance;
use self::upstream::{Stream, Upstream};
use super::address::Address;
use super::failure::Failure;
use super::tls::Tls;

const AUTHENTICATION_OK: &[u8] = b"R\0\0\0\x08\0\0\0\0";
/// In each direction.
const BUFFER_BYTES: usize = 64 << 10;

/// `options` must have TLS disabled.
pub async fn log_in(
    address: &Address,
    tls: Option<&Tls>,
    credentials: Credentials<'_>,
    options: PgConnectOptions,
) -> Result<PgConnection, Failure> {
    let mut server = Upstream::connect(address, tls).await?;
    let entrance = Entrance::open(address.port)?;
    let options = options.socket(entrance.folder());
    let let_in = async {
        let mut driver = entrance.accept().await?;
        server.send(&read_startup(&mut driver).await?).await?;
        credentials.present_to(&mut server).await?;
        driver.write_all(AUTHENTICATION_OK).await?;
        tokio::spawn(carry(driver, server.stream));
        Ok::<_, Failure>(())
    };
    let ((), connection) = tokio::try_join!(let_in, async { Ok(options.connect().await?) })?;
    Ok(connection)
}

async fn read_startup(driver: &mut UnixStream) -> io::Result<Vec<u8>> {
    let length = driver.read_u32().await?;
    let mut message = length.to_be_bytes().to_vec();
    driver
        .take(u64::from(length).saturating_sub(4))
        .read_to_end(&mut message)
        .await?;
    Ok(message)
}

/// When either side ends, so does the other, which is how sqlx and the server learn of it.
async fn carry(mut driver: UnixStream, server: Box<dyn Stream>) {
    let (from_driver, to_driver) = driver.split();
    let (from_server, mut to_server) = tokio::io::split(server);
    let upwards = async {
        copy(from_driver, &mut to_server).await?;
        to_server.shutdown().await
    };
    tokio::select! {
        _ = upwards => {}
        _ = copy(from_server, to_driver) => {}
    }
}

/// tokio's own has a buffer of 8 KiB, which is half a TLS record.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(BUFFER_BYTES);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    Ok(())
}
