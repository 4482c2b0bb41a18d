//! Turns a TCP connection into a TLS one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::client::ResolvesClientCert;
use rustls::pki_types::ServerName;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::verifier::Verifier;
use super::{CertMode, Tls, TlsProblem};
use crate::servers::failure::Failure;

/// A server insists on it when the handshake comes first.
const APPLICATION_PROTOCOL: &[u8] = b"postgresql";

pub async fn handshake(tls: &Tls, socket: TcpStream) -> Result<TlsStream<TcpStream>, Failure> {
    let (config, offer) = configure(tls)?;
    // The verifier has the host as written. This one is only sent, and an address is not even that.
    let name = match ServerName::try_from(tls.host.clone()) {
        Ok(name) => name,
        Err(_) => socket.peer_addr()?.ip().into(),
    };
    let connector = TlsConnector::from(Arc::new(config));
    let stream = connector.connect(name, socket).await?;
    if tls.cert_mode == CertMode::Require && !offer.was_taken.load(Ordering::Relaxed) {
        return Err(TlsProblem::NoCertificateSent.into());
    }
    Ok(stream)
}

fn configure(tls: &Tls) -> Result<(ClientConfig, Arc<Offer>), TlsProblem> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier::new(tls.trust.as_ref(), &tls.host, algorithms)?;
    let certificate = tls.identity.as_ref().map(|it| it.read(&provider));
    let offer = Arc::new(Offer {
        certificate: certificate.transpose()?.map(Arc::new),
        was_taken: false.into(),
    });
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&tls.versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(offer.clone());
    config.enable_sni = tls.sends_host;
    if tls.starts_directly {
        config.alpn_protocols = vec![APPLICATION_PROTOCOL.into()];
    }
    Ok((config, offer))
}

/// The client's certificate, for one handshake.
#[derive(Debug)]
struct Offer {
    certificate: Option<Arc<CertifiedKey>>,
    was_taken: AtomicBool,
}

impl ResolvesClientCert for Offer {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_taken.store(self.has_certs(), Ordering::Relaxed);
        self.certificate.clone()
    }

    fn has_certs(&self) -> bool {
        self.certificate.is_some()
    }
}
