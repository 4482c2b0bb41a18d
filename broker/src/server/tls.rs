//! Reads certificates and keys, and makes the TLS configuration of listeners and clients.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use postern_cluster::PeerTls;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::server::settings::{Listener, Settings};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {path:?}: {cause}")]
    Unreadable {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{path:?} holds no {wanted} in PEM format")]
    NotPem { path: PathBuf, wanted: &'static str },
    #[error("tls_key_file cannot be used with tls_cert_file: {0}")]
    Mismatch(#[from] rustls::Error),
}

/// A node's own certificate, if it has one.
#[derive(Clone)]
pub struct Tls {
    server: Option<ServerConfig>,
    plain: Vec<Listener>,
}

impl Tls {
    pub fn load(settings: &Settings) -> Result<Self, TlsError> {
        let server = match (&settings.tls_cert_file, &settings.tls_key_file) {
            (Some(chain), Some(key)) => Some(server_config(chain, key)?),
            _ => None,
        };
        let plain = settings.plain_listeners.clone();
        Ok(Self { server, plain })
    }

    /// `None` for a listener that does without TLS.
    pub fn on(&self, listener: Listener) -> Option<ServerConfig> {
        let config = self.server.clone();
        config.filter(|_| !self.plain.contains(&listener))
    }

    pub fn acceptor(&self, listener: Listener) -> Option<TlsAcceptor> {
        self.on(listener).map(|config| Arc::new(config).into())
    }

    pub fn between_peers(&self, authorities: Option<&Path>) -> Result<Option<PeerTls>, TlsError> {
        let Some(acceptor) = self.acceptor(Listener::Peer) else {
            return Ok(None);
        };
        let connector = connector(authorities)?;
        Ok(Some(PeerTls {
            acceptor,
            connector,
        }))
    }
}

fn server_config(chain: &Path, key: &Path) -> Result<ServerConfig, TlsError> {
    let key = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|_| TlsError::NotPem {
        path: key.into(),
        wanted: "unencrypted private key",
    })?;
    Ok(ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(chain)?, key)?)
}

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

/// The certificate authorities in `file`, or else the system's.
pub fn authorities(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    file.map_or_else(
        || Ok(rustls_native_certs::load_native_certs().certs),
        certificates,
    )
}

pub fn connector(file: Option<&Path>) -> Result<TlsConnector, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities(file)?);
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found: Option<Vec<_>> = CertificateDer::pem_slice_iter(&read(path)?)
        .map(Result::ok)
        .collect();
    found
        .filter(|all| !all.is_empty())
        .ok_or_else(|| TlsError::NotPem {
            path: path.into(),
            wanted: "certificate",
        })
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let bytes = std::fs::read(path).map_err(|cause| TlsError::Unreadable {
        path: path.into(),
        cause,
    })?;
    // A byte order mark would hide the first certificate of a chain.
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes());
    Ok(unmarked.unwrap_or(&bytes).to_vec())
}
