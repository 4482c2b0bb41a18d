//! The TLS configuration of listeners and clients.

mod identity;
mod pem;

use std::path::Path;
use std::sync::Arc;

use identity::Identity;
pub use identity::provider;
pub use pem::TlsError;
use pem::certificates;
use postern_cluster::PeerTls;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::frontends::management::CertificateExpiry;
use crate::server::settings::{Listener, Settings};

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

/// The certificate authorities in `file`, or else the system's.
pub fn authorities(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    file.map_or_else(
        || Ok(rustls_native_certs::load_native_certs().certs),
        certificates,
    )
}

pub fn connector(file: Option<&Path>) -> Result<TlsConnector, TlsError> {
    Ok(Arc::new(client_config(authorities(file)?)?).into())
}

pub fn client_config(authorities: Vec<CertificateDer<'static>>) -> Result<ClientConfig, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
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
