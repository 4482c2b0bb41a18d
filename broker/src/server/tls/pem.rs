//! Reads the PEM files of certificates and keys.

use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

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

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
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

pub fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let bytes = std::fs::read(path).map_err(|cause| TlsError::Unreadable {
        path: path.into(),
        cause,
    })?;
    // A byte order mark would hide the first certificate of a chain.
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes());
    Ok(unmarked.unwrap_or(&bytes).to_vec())
}
