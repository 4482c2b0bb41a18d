//! Why a node could not start, or had to stop.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use postern_cluster::{ClusterError, ProposeError};
use postern_store::StoreError;

use crate::server::private_database::PrivateDatabaseError;
use crate::server::tls::TlsError;
use crate::session::auth::HashError;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot use data_dir {path:?}: {cause}")]
    DataDir { path: PathBuf, cause: io::Error },
    #[error(
        "cannot listen on {address}: {cause}. Stop the program that uses the port, or choose another {key}"
    )]
    Listen {
        key: &'static str,
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot use {key} {path:?}: {cause}")]
    File {
        key: &'static str,
        path: PathBuf,
        cause: String,
    },
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
    #[error("cannot set up the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error(transparent)]
    PrivateDatabase(#[from] PrivateDatabaseError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Hash(#[from] HashError),
    #[error("cannot create the first administrator: {0}")]
    Administrator(#[from] ProposeError),
    #[error("a background task of the node failed; the log above says how")]
    Duty,
}
