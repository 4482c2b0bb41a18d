//! Why `postern dev` could not run its cluster.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use crate::server::private_database::PrivateDatabaseError;
use crate::server::settings::SettingsError;

#[derive(Debug, thiserror::Error)]
pub enum DevError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Database(#[from] PrivateDatabaseError),
    #[error(
        "another `postern dev` is using {0:?}; stop it, or give this one its own --data-dir and ports"
    )]
    InUse(PathBuf),
    #[error("cannot use {path:?}: {cause}")]
    Folder { path: PathBuf, cause: io::Error },
    #[error(
        "node {node} cannot listen on {address}: {cause}. Stop the program that uses the port, or \
         choose another {key}; node N adds N-1 to each port"
    )]
    Port {
        node: u16,
        key: &'static str,
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot find this program's own path: {0}")]
    OwnProgram(io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot run node {node}: {cause}")]
    Process { node: u16, cause: io::Error },
    #[error("node {node} ended during start-up ({status}); its log above says why")]
    EndedEarly { node: u16, status: ExitStatus },
    #[error(
        "node {node} was not ready after {waited:?}; its log above says what it is waiting for"
    )]
    NotReady { node: u16, waited: Duration },
}
