//! Authorities and what they sign, as files.

use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_integration_tests::ordinary_user;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, PublicKeyData, RevokedCertParams, SigningKey, date_time_ymd,
};

/// Of all that an authority issues.
const SERIAL_NUMBER: u64 = 7;

/// Two paths.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    pub own: Issued,
    name: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: PathBuf,
}

/// PostgreSQL and libpq insist on this mode, and the server on its owner.
pub fn write_private(folder: &Path, text: &str) -> String {
    let path = folder.join(format!("{:x}", rand::random::<u64>()));
    std::fs::write(&path, text).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    chown(&path, ordinary_user(), None).unwrap();
    path.to_str().unwrap().to_owned()
}

pub fn subject(common_name: &str, alternative_names: &[&str]) -> CertificateParams {
    let names: Vec<_> = alternative_names
        .iter()
        .map(|name| name.to_string())
        .collect();
    let mut subject = CertificateParams::new(names).unwrap();
    subject
        .distinguished_name
        .push(DnType::CommonName, common_name);
    subject
}

impl Issued {
    fn write(folder: &Path, certificate: &str, key: &KeyPair) -> Self {
        Self {
            certificate: write_private(folder, certificate),
            key: write_private(folder, &key.serialize_pem()),
        }
    }
}

impl Authority {
    pub fn new(folder: &Path, name: &str) -> Self {
        let mut subject = subject(name, &[]);
        subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384).unwrap();
        let issuer = CertifiedIssuer::self_signed(subject, key).unwrap();
        let own = Issued::write(folder, &issuer.pem(), issuer.key());
        Self {
            own,
            name: name.into(),
            issuer,
            folder: folder.into(),
        }
    }

    pub fn path(&self) -> &str {
        &self.own.certificate
    }

    pub fn issue(&self, mut subject: CertificateParams) -> Issued {
        let key = KeyPair::generate().unwrap();
        subject.serial_number = Some(SERIAL_NUMBER.into());
        Issued::write(
            &self.folder,
            &subject.signed_by(&key, &self.issuer).unwrap().pem(),
            &key,
        )
    }

    pub fn issue_for_loopback(&self) -> Issued {
        // psql 14 looks for an address only in the common name.
        self.issue(subject("127.0.0.1", &["127.0.0.1"]))
    }

    /// As `openssl x509 -req` did before 3.2. Neither rcgen nor a later OpenSSL writes these.
    pub fn issue_version_1(&self, common_name: &str) -> Issued {
        let key = KeyPair::generate().unwrap();
        let ecdsa_with_sha384 = der(0x30, &[&der(0x06, &[b"\x2a\x86\x48\xce\x3d\x04\x03\x03"])]);
        let name = |text: &str| {
            let attribute = der(
                0x30,
                &[
                    &der(0x06, &[b"\x55\x04\x03"]),
                    &der(0x0c, &[text.as_bytes()]),
                ],
            );
            der(0x30, &[&der(0x31, &[&attribute])])
        };
        let validity = der(
            0x30,
            &[
                &der(0x17, &[b"200101000000Z"]),
                &der(0x18, &[b"21000101000000Z"]),
            ],
        );
        let (serial_number, issuer, subject) =
            (der(0x02, &[&[1]]), name(&self.name), name(common_name));
        let public_key = key.subject_public_key_info();
        let fields = der(
            0x30,
            &[
                &serial_number,
                &ecdsa_with_sha384,
                &issuer,
                &validity,
                &subject,
                &public_key,
            ],
        );
        let signature = der(0x03, &[&[0], &self.issuer.key().sign(&fields).unwrap()]);
        let text = BASE64_STANDARD.encode(der(0x30, &[&fields, &ecdsa_with_sha384, &signature]));
        let lines: Vec<_> = text
            .as_bytes()
            .chunks(64)
            .map(String::from_utf8_lossy)
            .collect();
        let pem = format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        );
        Issued::write(&self.folder, &pem, &key)
    }

    /// The path of a list that revokes all that it has issued, or none of it.
    pub fn revocation_list(&self, revokes: bool) -> String {
        let revoked = RevokedCertParams {
            serial_number: (if revokes {
                SERIAL_NUMBER
            } else {
                SERIAL_NUMBER + 1
            })
            .into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2100, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        write_private(
            &self.folder,
            &list.signed_by(&self.issuer).unwrap().pem().unwrap(),
        )
    }
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, length @ ..0x80] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}
