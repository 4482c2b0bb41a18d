//! What can go wrong with TLS, each with its remedy.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::{AlertDescription, CertificateError, OtherError};

#[derive(Clone, Debug, thiserror::Error)]
pub enum TlsProblem {
    #[error("cannot read {keyword} at {path:?}: {cause}")]
    Unreadable {
        keyword: &'static str,
        path: PathBuf,
        cause: String,
    },
    #[error("{keyword} holds no usable {wanted} in PEM format")]
    NotPem {
        keyword: &'static str,
        wanted: &'static str,
    },
    #[error(
        "a list in sslcrl or sslcrldir cannot be used ({0}); it must be of version 2, with a CRL number"
    )]
    BadRevocationList(webpki::Error),
    #[error("the client certificate has no key; name it in sslkey")]
    NoKey,
    #[error("sslkey is encrypted, which Postern cannot read; decrypt it with `openssl pkey`")]
    EncryptedKey,
    #[error("sslkey is not the key of sslcert")]
    WrongKey,
    #[error(
        "sslcertmode=require is not met: the server asked for no client certificate, or sslcert names none"
    )]
    NoCertificateSent,
    #[error("the server's certificate cannot be used: {0}")]
    Certificate(Flaw),
    #[error(
        "the server does not accept the client certificate ({0:?}); check sslcert against its ssl_ca_file"
    )]
    ClientCertificate(AlertDescription),
    #[error("TLS failed: {0}")]
    Handshake(rustls::Error),
}

/// What is wrong with a server's certificate.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Flaw {
    #[error("no authority in sslrootcert has signed it")]
    NotFromNamedAuthority,
    #[error("none of the system's authorities has signed it; name its authority in sslrootcert")]
    NotFromSystemAuthority,
    #[error(
        "it is for {names:?}, not for {host:?}; put one of its names in host, and any other address in hostaddr"
    )]
    WrongName { host: String, names: Vec<String> },
    #[error("it or its CA certificate has expired")]
    Expired,
    #[error("it or its CA certificate is not valid yet; check the clocks")]
    NotYetValid,
    #[error("it has been revoked")]
    Revoked,
    #[error("sslcrl and sslcrldir have no current revocation list from the certificate's issuer")]
    NoRevocationList,
    #[error(
        "it is of X.509 version 1, whose signature Postern does not check. Issue it again with a subjectAltName, or \
         put the certificate itself in sslrootcert"
    )]
    Version1,
    #[error(
        "it is a CA certificate (CA:TRUE). Issue a server certificate, or put this same certificate in sslrootcert"
    )]
    IsAuthority,
    #[error("it is not well-formed")]
    Malformed,
    #[error("verification failed with {0}")]
    Other(webpki::Error),
}

/// rustls carries the flaw from the verifier to the end of the handshake.
impl From<Flaw> for rustls::Error {
    fn from(flaw: Flaw) -> Self {
        CertificateError::Other(OtherError(Arc::new(flaw))).into()
    }
}

impl From<rustls::Error> for TlsProblem {
    fn from(error: rustls::Error) -> Self {
        use AlertDescription as Alert;
        match &error {
            rustls::Error::InvalidCertificate(CertificateError::Other(cause)) => cause
                .0
                .downcast_ref()
                .cloned()
                .map_or(Self::Handshake(error.clone()), Self::Certificate),
            rustls::Error::AlertReceived(
                alert @ (Alert::UnknownCA
                | Alert::BadCertificate
                | Alert::DecryptError
                | Alert::UnsupportedCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::CertificateRequired),
            ) => Self::ClientCertificate(*alert),
            _ => Self::Handshake(error),
        }
    }
}
