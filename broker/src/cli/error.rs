//! Why a command failed. It is printed as the command's last line.

use std::io;
use std::path::PathBuf;

use postern_protocol::native::client::Refusal;

use super::dev::DevError;
use crate::server::ServeError;
use crate::server::settings::SettingsError;
use crate::server::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub enum CliError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Serve(#[from] ServeError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Dev(#[from] DevError),
    #[error(transparent)]
    Restore(#[from] postern_store::RestoreError),
    #[error(transparent)]
    Store(#[from] postern_store::StoreError),
    #[error(
        "cannot reach a broker at {address}: {cause}. Start one with `postern dev`, or give {flag}, with tls:// or https:// if it uses TLS"
    )]
    Unreachable {
        address: String,
        flag: &'static str,
        cause: String,
    },
    #[error("the connection to the broker was lost: {0}")]
    Disconnected(io::Error),
    #[error("the server's response is not from Postern; check the address and the port")]
    NotPostern,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the server's response is not AMQP 0-9-1; check the address and the port")]
    NotAmqp,
    #[error("the broker closed the channel or connection with {code}: {text}")]
    AmqpClose { code: u16, text: String },
    #[error("the broker refused: {reason}")]
    Api { status: u16, reason: String },
    #[error("the consumer was cancelled: {0}")]
    Cancelled(String),
    #[error("line {number} was not published: {cause}")]
    Line { number: u64, cause: String },
    #[error(
        "cannot read a node's operator.json in {path:?}: {cause}. Run this on the node's machine, as its user"
    )]
    OperatorFile { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Check(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}
