//! A node's certificate and key, and the authorities of its clients' certificates. New files count without a restart.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use postern_protocol::Timestamp;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::pem::{TlsError, certificates, read};
use crate::frontends::management::CertificateExpiry;
use crate::server::settings::Settings;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

pub struct Identity {
    chain: PathBuf,
    key: PathBuf,
    client_authorities: Option<PathBuf>,
    requires_client_certificate: bool,
    current: Arc<CurrentKey>,
    asking_for_certificates: Mutex<Option<Arc<ServerConfig>>>,
    expiry: Arc<CertificateExpiry>,
    /// What the files held when they were last tried.
    contents: Mutex<Vec<Option<Vec<u8>>>>,
}

#[derive(Default)]
struct CurrentKey(Mutex<Option<Arc<CertifiedKey>>>);

impl Identity {
    /// `None` without a certificate.
    pub fn load(
        settings: &Settings,
        expiry: Arc<CertificateExpiry>,
    ) -> Result<Option<Arc<Self>>, TlsError> {
        let Some((chain, key)) = settings
            .tls_cert_file
            .clone()
            .zip(settings.tls_key_file.clone())
        else {
            return Ok(None);
        };
        let identity = Self {
            chain,
            key,
            client_authorities: settings.amqp_client_ca_file.clone(),
            requires_client_certificate: settings.amqp_requires_client_cert,
            current: Arc::default(),
            asking_for_certificates: Mutex::default(),
            expiry,
            contents: Mutex::default(),
        };
        identity
            .reload_if_changed()
            .map(|_| Some(Arc::new(identity)))
    }

    /// It always shows the current certificate.
    pub fn config(
        &self,
        clients: Option<Arc<dyn ClientCertVerifier>>,
    ) -> Result<ServerConfig, TlsError> {
        Ok(ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_cert_resolver(self.current.clone()))
    }

    /// `None` without authorities for clients.
    pub fn asking_for_certificates(&self) -> Option<Arc<ServerConfig>> {
        self.asking_for_certificates.lock().clone()
    }

    pub async fn keep_current(self: &Arc<Self>) {
        loop {
            sleep(CHECK_INTERVAL).await;
            let identity = self.clone();
            match spawn_blocking(move || identity.reload_if_changed()).await {
                Ok(Ok(true)) => tracing::info!("reloaded the TLS certificate"),
                Ok(Err(error)) => tracing::warn!(%error, "keeping the old TLS certificate"),
                Ok(Ok(false)) | Err(_) => {}
            }
        }
    }

    /// Changes nothing unless all the files can be used together. Returns whether they are new.
    fn reload_if_changed(&self) -> Result<bool, TlsError> {
        let paths = [&self.chain, &self.key]
            .into_iter()
            .chain(&self.client_authorities);
        let contents: Vec<_> = paths.map(|path| std::fs::read(path).ok()).collect();
        if std::mem::replace(&mut *self.contents.lock(), contents.clone()) == contents {
            return Ok(false);
        }
        let not_pem = |_| TlsError::NotPem {
            path: self.key.clone(),
            wanted: "unencrypted private key",
        };
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?).map_err(not_pem)?;
        let certified = CertifiedKey::from_der(certificates(&self.chain)?, key, &provider())?;
        let asking = self
            .client_verifier()?
            .map(|verifier| self.config(Some(verifier)))
            .transpose()?;
        let parsed = certified
            .cert
            .iter()
            .filter_map(|der| Certificate::from_der(der).ok());
        let ends = parsed.map(|each| {
            each.tbs_certificate()
                .validity()
                .not_after
                .to_unix_duration()
        });
        *self.expiry.0.lock() = ends
            .min()
            .map(|time| Timestamp::from_seconds(time.as_secs()));
        *self.asking_for_certificates.lock() = asking.map(Arc::new);
        *self.current.0.lock() = Some(Arc::new(certified));
        Ok(true)
    }

    fn client_verifier(&self) -> Result<Option<Arc<dyn ClientCertVerifier>>, TlsError> {
        let Some(path) = &self.client_authorities else {
            return Ok(None);
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(path)?);
        let strict = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let builder = if self.requires_client_certificate {
            strict
        } else {
            strict.allow_unauthenticated()
        };
        Ok(Some(builder.build()?))
    }
}

impl ResolvesServerCert for CurrentKey {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }
}

impl fmt::Debug for CurrentKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("CurrentKey(..)")
    }
}
