//! What the parameters ask of TLS.

mod certificate;
mod files;
mod handshake;
mod problem;
mod verifier;

use std::path::PathBuf;

use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};
use sqlx::postgres::PgSslMode;

pub use self::certificate::binding_hash;
use self::files::{Identity, Roots, Source, Trust};
pub use self::handshake::handshake;
pub use self::problem::TlsProblem;
use super::url::{Parameters, UrlError};

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, SslMode); 6] = [
    ("disable", SslMode::Disable),
    ("allow", SslMode::Allow),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    ("verify-full", SslMode::VerifyFull),
];

/// For `ssl` and `requiressl`: the weakest mode that each value allows.
const SWITCHES: [(&str, SslMode); 9] = [
    ("true", SslMode::Require),
    ("1", SslMode::Require),
    ("on", SslMode::Require),
    ("yes", SslMode::Require),
    ("no-verify", SslMode::Require),
    ("false", SslMode::Disable),
    ("0", SslMode::Disable),
    ("off", SslMode::Disable),
    ("no", SslMode::Disable),
];

const VERSIONS: [(&str, u8); 4] = [
    ("TLSv1", 10),
    ("TLSv1.1", 11),
    ("TLSv1.2", 12),
    ("TLSv1.3", 13),
];

#[derive(Clone, Copy, PartialEq)]
enum CertMode {
    Disable,
    Allow,
    Require,
}

pub struct Tls {
    pub mode: SslMode,
    /// Whether to try a handshake with no request before it.
    pub starts_directly: bool,
    host: String,
    /// `None` if any certificate will do.
    trust: Option<Trust>,
    identity: Option<Identity>,
    cert_mode: CertMode,
    sends_host: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
}

impl Tls {
    /// `None` if it is disabled.
    pub fn new(host: &str, parameters: &Parameters) -> Result<Option<Self>, UrlError> {
        let negotiations = [("postgres", false), ("direct", true)];
        let starts_directly = parameters.choice("sslnegotiation", &negotiations)? == Some(true);
        let cert_modes = [
            ("disable", CertMode::Disable),
            ("allow", CertMode::Allow),
            ("require", CertMode::Require),
        ];
        let cert_mode = parameters
            .choice("sslcertmode", &cert_modes)?
            .unwrap_or(CertMode::Allow);
        let mut mode = mode(parameters)?;
        if starts_directly || cert_mode == CertMode::Require {
            mode = mode.max(SslMode::Require);
        }
        if let Some(name) = parameters.unknown_tls_demands.first()
            && mode < SslMode::VerifyFull
        {
            return Err(UrlError::UnknownTlsDemand(name.clone()));
        }
        if mode == SslMode::Disable {
            return Ok(None);
        }
        Ok(Some(Self {
            mode,
            starts_directly,
            host: host.into(),
            trust: trust(mode, parameters)?,
            identity: identity(parameters).filter(|_| cert_mode != CertMode::Disable),
            cert_mode,
            sends_host: parameters.get("sslsni").is_none_or(|value| value != "0"),
            versions: versions(parameters)?,
        }))
    }

    /// The mode in which sqlx does just what is asked, if there is one. It would trust the system's authorities
    /// beside the named ones, and read a client certificate only once.
    pub fn mode_for_driver(&self) -> Option<PgSslMode> {
        let has_only_defaults = self.identity.is_none()
            && self.cert_mode == CertMode::Allow
            && self.sends_host
            && !self.starts_directly
            && self.versions.len() == 2;
        match &self.trust {
            _ if !has_only_defaults => None,
            None if self.mode == SslMode::Prefer => Some(PgSslMode::Prefer),
            None => Some(PgSslMode::Require),
            Some(trust) => trust.is_that_of_system().then_some(PgSslMode::VerifyFull),
        }
    }
}

/// Of several spellings, the strongest counts.
fn mode(parameters: &Parameters) -> Result<SslMode, UrlError> {
    let trusts_system = parameters.get("sslrootcert") == Some("system");
    let default = if trusts_system {
        SslMode::VerifyFull
    } else {
        SslMode::Prefer
    };
    let mut mode = parameters.choice("sslmode", &MODES)?.unwrap_or(default);
    for keyword in ["ssl", "requiressl"] {
        let weakest = parameters.choice(keyword, &[&SWITCHES[..], &MODES].concat())?;
        mode = mode.max(weakest.unwrap_or(SslMode::Disable));
    }
    if trusts_system && mode != SslMode::VerifyFull && mode != SslMode::Disable {
        return Err(UrlError::Unmet {
            demand: "sslrootcert=system",
            reason: "anyone can get a certificate from a public authority, and this sslmode does not check the host name",
            remedy: "set sslmode=verify-full",
        });
    }
    Ok(mode)
}

fn trust(mode: SslMode, parameters: &Parameters) -> Result<Option<Trust>, UrlError> {
    let revocations = parameters.get("sslcrl").or(parameters.get("sslcrldir"));
    let names_revocations = revocations.is_some();
    if mode < SslMode::Require {
        // A failed check could only lead to plain text, which is worse.
        if parameters.get("sslrootcert").is_some() || names_revocations {
            parameters
                .warn("the server's certificate is not checked with this sslmode; set sslmode=verify-full");
        }
        return Ok(None);
    }
    let roots = match parameters.get("sslrootcert") {
        Some("system") => Roots::System,
        Some(named) => Roots::Named(Source::new("sslrootcert", named)),
        None => match default_file(parameters, "root.crt") {
            Some(path) => Roots::Named(Source::file("sslrootcert", path)),
            None if mode > SslMode::Require => Roots::System,
            None if !names_revocations => return Ok(None),
            None => {
                return Err(UrlError::Unmet {
                    demand: "a revocation list",
                    reason: "no certificate is checked",
                    remedy: "name the authority in sslrootcert",
                });
            }
        },
    };
    let default_list = default_file(parameters, "root.crl").filter(|_| !names_revocations);
    let revocation_file = parameters.get("sslcrl").map(PathBuf::from).or(default_list);
    Ok(Some(Trust {
        // The system's authorities vouch for everybody, so only the name makes their word worth anything.
        checks_name: mode == SslMode::VerifyFull || matches!(roots, Roots::System),
        roots,
        revocation_file,
        revocation_folder: parameters.get("sslcrldir").map(PathBuf::from),
    }))
}

fn identity(parameters: &Parameters) -> Option<Identity> {
    let source = |keyword, default| match parameters.get(keyword) {
        Some(named) => Some(Source::new(keyword, named)),
        None => default_file(parameters, default).map(|path| Source::file(keyword, path)),
    };
    Some(Identity {
        certificate: source("sslcert", "postgresql.crt")?,
        key: source("sslkey", "postgresql.key"),
    })
}

fn default_file(parameters: &Parameters, name: &str) -> Option<PathBuf> {
    let path = parameters.in_home(".postgresql")?.join(name);
    path.exists().then_some(path)
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, UrlError> {
    let oldest = parameters.choice("ssl_min_protocol_version", &VERSIONS)?;
    let newest = parameters.choice("ssl_max_protocol_version", &VERSIONS)?;
    let range = oldest.unwrap_or(u8::MIN)..=newest.unwrap_or(u8::MAX);
    let allowed = [(12, &TLS12), (13, &TLS13)]
        .into_iter()
        .filter(|(number, _)| range.contains(number));
    let versions: Vec<_> = allowed.map(|(_, version)| version).collect();
    if versions.is_empty() {
        return Err(UrlError::Unmet {
            demand: "ssl_max_protocol_version",
            reason: "it rules out both TLS 1.2 and TLS 1.3",
            remedy: "raise or remove it",
        });
    }
    Ok(versions)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tls(query: &str, variables: &[(&str, &str)]) -> Result<Option<Tls>, UrlError> {
        Tls::new(
            "a",
            &Parameters::with(&format!("postgres://a?{query}"), variables),
        )
    }

    #[test]
    fn the_strongest_spelling_gives_the_mode() {
        for (query, expected) in [
            ("", SslMode::Prefer),
            ("ssl=false", SslMode::Prefer),
            ("ssl", SslMode::Require),
            ("ssl=true&sslmode=disable", SslMode::Require),
            ("sslmode=verify-full&ssl=true", SslMode::VerifyFull),
            ("ssl=verify-ca", SslMode::VerifyCa),
            ("sslMode=VERIFY_FULL", SslMode::VerifyFull),
            ("sslrootcert=system", SslMode::VerifyFull),
            ("sslnegotiation=direct", SslMode::Require),
            ("sslmode=verify-full&sslaccept=strict", SslMode::VerifyFull),
        ] {
            assert_eq!(tls(query, &[]).unwrap().unwrap().mode, expected, "{query}");
        }
        assert_eq!(
            tls("", &[("PGREQUIRESSL", "1")]).unwrap().unwrap().mode,
            SslMode::Require
        );
        assert!(
            tls(
                "sslmode=disable",
                &[("PGSSLMODE", "require"), ("PGREQUIRESSL", "1")]
            )
            .unwrap()
            .is_none()
        );
    }

    #[test]
    fn a_demand_that_would_go_unmet_is_refused() {
        for query in [
            "sslmode=requir",
            "ssl=maybe",
            "useSSL=true",
            "sslmode=require&sslrootcert=system",
            "sslmode=require&sslcrl=/list",
            "ssl_max_protocol_version=TLSv1.1",
        ] {
            assert!(tls(query, &[]).is_err(), "{query}");
        }
    }

    #[test]
    fn sqlx_is_left_alone_only_where_it_is_exact() {
        let is_left_alone = |query| {
            tls(query, &[])
                .unwrap()
                .unwrap()
                .mode_for_driver()
                .is_some()
        };
        for query in [
            "",
            "sslmode=require",
            "sslmode=verify-full",
            "sslrootcert=system",
        ] {
            assert!(is_left_alone(query), "{query}");
        }
        for query in [
            "sslmode=require&sslrootcert=/ca",
            "sslmode=verify-full&sslrootcert=/ca",
            "sslrootcert=system&sslcrl=/list",
            "sslcert=/certificate",
            "sslsni=0",
            "ssl_min_protocol_version=TLSv1.3",
        ] {
            assert!(!is_left_alone(query), "{query}");
        }
    }
}
