//! Judges a server's certificate as libpq does. webpki checks the chain and every signature.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use webpki::{
    CertRevocationList, EndEntityCert, ExpirationPolicy, KeyUsage, RawPublicKeyEntity,
    RevocationOptionsBuilder,
};

use super::certificate::Certificate;
use super::files::{Roots, Trust};
use super::problem::{Flaw, TlsProblem};

#[derive(Debug)]
pub struct Verifier {
    /// Without any, the server only has to hold its certificate's key.
    checks: Option<Checks>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Checks {
    roots: Arc<[CertificateDer<'static>]>,
    roots_are_named: bool,
    revocation_lists: Vec<CertRevocationList<'static>>,
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        trust: Option<&Trust>,
        host: &str,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Result<Self, TlsProblem> {
        let checks = match trust {
            None => None,
            Some(trust) => Some(Checks {
                roots: trust.read_roots()?,
                roots_are_named: matches!(trust.roots, Roots::Named(_)),
                revocation_lists: trust.read_revocation_lists()?,
                host: trust.checks_name.then(|| host.into()),
                algorithms,
            }),
        };
        Ok(Self { checks, algorithms })
    }
}

impl Checks {
    fn run(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Flaw> {
        // This is how a self-signed certificate is trusted. With revocation lists, only a chain will do.
        if self.roots.iter().any(|root| root == der) && self.revocation_lists.is_empty() {
            Certificate::parse(der)?.check_dates(now)?;
        } else {
            self.check_chain(der, intermediates, now)
                .map_err(|error| self.explain(error, der))?;
        }
        self.host
            .as_ref()
            .map_or(Ok(()), |host| self.check_name(host, der, intermediates))
    }

    fn check_chain(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        let roots = self.roots.iter();
        let anchors: Vec<_> = roots.flat_map(webpki::anchor_from_trusted_cert).collect();
        let lists: Vec<_> = self.revocation_lists.iter().collect();
        let options = RevocationOptionsBuilder::new(&lists).ok();
        let revocation =
            options.map(|it| it.with_expiration_policy(ExpirationPolicy::Enforce).build());
        let certificate = EndEntityCert::try_from(der)?;
        certificate.verify_for_usage(
            self.algorithms.all,
            &anchors,
            intermediates,
            now,
            KeyUsage::server_auth(),
            revocation,
            None,
        )?;
        Ok(())
    }

    fn explain(&self, error: webpki::Error, der: &CertificateDer) -> Flaw {
        use webpki::Error;
        match error {
            _ if Certificate::parse(der).is_ok_and(|certificate| certificate.is_version_1()) => {
                Flaw::Version1
            }
            // The second comes of another authority with the same name.
            Error::UnknownIssuer | Error::InvalidSignatureForPublicKey if self.roots_are_named => {
                Flaw::NotFromNamedAuthority
            }
            Error::UnknownIssuer => Flaw::NotFromSystemAuthority,
            Error::CertExpired { .. } => Flaw::Expired,
            Error::CertNotValidYet { .. } => Flaw::NotYetValid,
            Error::CertRevoked => Flaw::Revoked,
            Error::UnknownRevocationStatus | Error::CrlExpired { .. } => Flaw::NoRevocationList,
            Error::CaUsedAsEndEntity => Flaw::IsAuthority,
            other => Flaw::Other(other),
        }
    }

    fn check_name(
        &self,
        host: &str,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Result<(), Flaw> {
        if let (Ok(certificate), Ok(name)) =
            (EndEntityCert::try_from(der), ServerName::try_from(host))
            && certificate.verify_is_valid_for_subject_name(&name).is_ok()
        {
            return Ok(());
        }
        Certificate::parse(der)?.check_name(host)?;
        // Only libpq's wider rule fits, and webpki has held only the alternative names to the authorities' limits.
        let roots = self.roots.iter().map(|root| &root[..]);
        let authorities = roots.chain(intermediates.iter().map(|it| &it[..]));
        let mut authorities = authorities.flat_map(Certificate::parse);
        if authorities.any(|authority| authority.constrains_names()) {
            return Err(Flaw::Other(webpki::Error::NameConstraintViolation));
        }
        Ok(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(checks) = &self.checks {
            checks.run(certificate, intermediates, now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if EndEntityCert::try_from(certificate).is_ok() {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        // For TLS 1.2, rustls has no function that takes the bare key.
        let key = Certificate::parse(certificate)?.public_key()?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(Flaw::Other)?;
        let schemes = self.algorithms.mapping.iter();
        let of_scheme = schemes.filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        if algorithms.any(|algorithm| {
            key.verify_signature(*algorithm, message, signed.signature())
                .is_ok()
        }) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if EndEntityCert::try_from(certificate).is_ok() {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        let key = Certificate::parse(certificate)?.public_key()?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
