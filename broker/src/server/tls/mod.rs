//! Reads certificates and keys, and makes the TLS configuration of listeners and clients.

mod identity;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use identity::Identity;
use postern_cluster::PeerTls;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::frontends::management::CertificateExpiry;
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
    #[error("amqp_client_ca_file cannot be used: {0}")]
    ClientAuthorities(#[from] rustls::server::VerifierBuilderError),
}

/// A node's own certificate, if it has one.
#[derive(Clone)]
pub struct Tls {
    /// With the configuration of every listener that asks for no certificate.
    identity: Option<(Arc<Identity>, ServerConfig)>,
    plain: Vec<Listener>,
    pub expiry: Arc<CertificateExpiry>,
}

impl Tls {
    pub fn load(settings: &Settings) -> Result<Self, TlsError> {
        let expiry = Arc::<CertificateExpiry>::default();
        let with_config =
            |identity: Arc<Identity>| identity.config(None).map(|config| (identity, config));
        let identity = Identity::load(settings, expiry.clone())?
            .map(with_config)
            .transpose()?;
        let plain = settings.plain_listeners.clone();
        Ok(Self {
            identity,
            plain,
            expiry,
        })
    }

    /// Follows the files for as long as the node serves.
    pub async fn keep_current(&self) {
        match &self.identity {
            Some((identity, _)) => identity.keep_current().await,
            None => std::future::pending().await,
        }
    }

    /// `None` for a listener that does without TLS.
    pub fn on(&self, listener: Listener) -> Option<ServerConfig> {
        let (_, config) = self
            .identity
            .as_ref()
            .filter(|_| !self.plain.contains(&listener))?;
        Some(config.clone())
    }

    pub fn acceptor(&self, listener: Listener) -> Option<TlsAcceptor> {
        let (identity, _) = self.identity.as_ref()?;
        let asking = identity
            .asking_for_certificates()
            .filter(|_| listener == Listener::Amqp);
        asking
            .or_else(|| self.on(listener).map(Arc::new))
            .map(TlsAcceptor::from)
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

/// For HTTPS.
pub fn web_client(file: Option<&Path>) -> Result<ureq::tls::TlsConfig, TlsError> {
    let roots = authorities(file)?;
    let roots = roots
        .iter()
        .map(|der| ureq::tls::Certificate::from_der(der).to_owned());
    Ok(ureq::tls::TlsConfig::builder()
        .root_certs(roots.into())
        .unversioned_rustls_crypto_provider(provider())
        .build())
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
