//! Reads a certificate of any version, where webpki reads only version 3.

use std::net::IpAddr;

use rustls::pki_types::{SubjectPublicKeyInfoDer, UnixTime};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use x509_cert::der::oid::db::rfc5912 as algorithms;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};

use super::problem::Flaw;

pub struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Self, Flaw> {
        x509_cert::Certificate::from_der(der)
            .map(Self)
            .map_err(|_| Flaw::Malformed)
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, Flaw> {
        let der = self.0.tbs_certificate().subject_public_key_info().to_der();
        der.map(Into::into).map_err(|_| Flaw::Malformed)
    }

    pub fn is_version_1(&self) -> bool {
        self.0.tbs_certificate().version() == x509_cert::Version::V1
    }

    pub fn constrains_names(&self) -> bool {
        !matches!(
            self.0.tbs_certificate().get_extension::<NameConstraints>(),
            Ok(None)
        )
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), Flaw> {
        let validity = self.0.tbs_certificate().validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => Err(Flaw::NotYetValid),
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(Flaw::Expired),
            _ => Ok(()),
        }
    }

    /// By libpq's rule: the common name counts too, if no alternative name is of the host's kind.
    pub fn check_name(&self, host: &str) -> Result<(), Flaw> {
        let fields = self.0.tbs_certificate();
        let alternatives = fields
            .get_extension::<SubjectAltName>()
            .map_err(|_| Flaw::Malformed)?;
        let mut domains = Vec::new();
        let mut addresses = Vec::new();
        for name in alternatives.map(|(_, names)| names.0).unwrap_or_default() {
            match name {
                GeneralName::DnsName(name) => domains.push(name.to_string()),
                GeneralName::IpAddress(bytes) => addresses.extend(address_in(bytes.as_bytes())),
                _ => {}
            }
        }
        let address = host.parse::<IpAddr>().ok();
        let has_none_of_its_kind = if address.is_some() {
            addresses.is_empty()
        } else {
            domains.is_empty()
        };
        if has_none_of_its_kind && let Ok(Some(name)) = fields.subject().common_name() {
            domains.push(name.value().into_owned());
        }
        if domains.iter().any(|name| covers(name, host))
            || address.is_some_and(|it| addresses.contains(&it))
        {
            return Ok(());
        }
        domains.extend(addresses.iter().map(IpAddr::to_string));
        domains.dedup();
        Err(Flaw::WrongName {
            host: host.into(),
            names: domains,
        })
    }
}

fn address_in(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

/// A leading `*` stands for one label.
fn covers(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

/// The `tls-server-end-point` of RFC 5929, if the certificate's signature names a hash.
pub fn binding_hash(der: &[u8]) -> Option<Vec<u8>> {
    match Certificate::parse(der).ok()?.0.signature_algorithm().oid {
        algorithms::MD_5_WITH_RSA_ENCRYPTION
        | algorithms::SHA_1_WITH_RSA_ENCRYPTION
        | algorithms::SHA_256_WITH_RSA_ENCRYPTION
        | algorithms::ECDSA_WITH_SHA_256 => Some(Sha256::digest(der).to_vec()),
        algorithms::SHA_224_WITH_RSA_ENCRYPTION | algorithms::ECDSA_WITH_SHA_224 => {
            Some(Sha224::digest(der).to_vec())
        }
        algorithms::SHA_384_WITH_RSA_ENCRYPTION | algorithms::ECDSA_WITH_SHA_384 => {
            Some(Sha384::digest(der).to_vec())
        }
        algorithms::SHA_512_WITH_RSA_ENCRYPTION | algorithms::ECDSA_WITH_SHA_512 => {
            Some(Sha512::digest(der).to_vec())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(covers("DB.example", "db.Example") && covers("*.example", "db.example"));
        for host in ["example", ".example", "a.db.example", "db.example.org"] {
            assert!(!covers("*.example", host), "{host}");
        }
    }
}
