//! Reads certificates and keys.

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
        let server = |(certificate, key): (&PathBuf, &PathBuf)| {
            let missing = |_| TlsError::NotPem {
                path: key.clone(),
                wanted: "unencrypted private key",
            };
            let key = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(missing)?;
            Ok::<_, TlsError>(
                ServerConfig::builder_with_provider(provider())
                    .with_safe_default_protocol_versions()?
                    .with_no_client_auth()
                    .with_single_cert(certificates(certificate)?, key)?,
            )
        };
        let files = settings
            .tls_cert_file
            .as_ref()
            .zip(settings.tls_key_file.as_ref());
        Ok(Self {
            server: files.map(server).transpose()?,
            plain: settings.plain_listeners.clone(),
        })
    }

    pub fn on(&self, listener: Listener) -> Option<ServerConfig> {
        self.server
            .clone()
            .filter(|_| !self.plain.contains(&listener))
    }

    pub fn acceptor(&self, listener: Listener) -> Option<TlsAcceptor> {
        self.on(listener).map(|config| Arc::new(config).into())
    }

    pub fn between_peers(&self, authorities: Option<&Path>) -> Result<Option<PeerTls>, TlsError> {
        self.acceptor(Listener::Peer)
            .map(|acceptor| {
                Ok(PeerTls {
                    acceptor,
                    connector: connector(authorities)?,
                })
            })
            .transpose()
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

/// Without a file, the system's.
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
    Ok(bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .to_vec())
}
