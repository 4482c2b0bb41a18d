//! The user that a client's certificate names, for the mechanism EXTERNAL.

use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

/// The part of a certificate that is the user's name. The last three are subject alternative names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum LoginFrom {
    DistinguishedName,
    CommonName,
    Dns,
    Email,
    Uri,
}

impl LoginFrom {
    /// Of several such parts, the first counts.
    pub fn user_in(self, der: &[u8]) -> Option<String> {
        let certificate = Certificate::from_der(der).ok()?;
        let signed = certificate.tbs_certificate();
        match self {
            Self::DistinguishedName => return Some(signed.subject().to_string()),
            Self::CommonName => {
                return Some(signed.subject().common_name().ok()??.value().into_owned());
            }
            Self::Dns | Self::Email | Self::Uri => {}
        }
        let (_, SubjectAltName(names)) = signed.get_extension().ok()??;
        names.into_iter().find_map(|name| match (self, name) {
            (Self::Dns, GeneralName::DnsName(name))
            | (Self::Email, GeneralName::Rfc822Name(name))
            | (Self::Uri, GeneralName::UniformResourceIdentifier(name)) => Some(name.to_string()),
            _ => None,
        })
    }
}
