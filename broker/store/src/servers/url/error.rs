//! What can be wrong with `database_url`.

use std::path::PathBuf;

/// Never repeats a value of the URL that could be a piece of its password.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("it must start with postgres:// or postgresql://")]
    Scheme,
    #[error("an @ is out of place. In a name or a password, write @ as %40 and / as %2F")]
    StrayAt,
    #[error("an IPv6 address must be in brackets, as in [::1]:5432")]
    Brackets,
    #[error("a percent escape decodes to NUL or to invalid UTF-8. Write a literal % as %25")]
    Escape,
    #[error("{keyword} must be {expected}")]
    Value {
        keyword: &'static str,
        expected: String,
    },
    #[error(
        "host, hostaddr and port list different numbers of entries; give one entry for each host, or a single port for all"
    )]
    UnevenLists,
    #[error(
        "no service file has the section that `service` or PGSERVICE names; name the file in PGSERVICEFILE"
    )]
    NoService,
    #[error("line {line} of the service file {path:?} is not keyword=value")]
    ServiceLine { path: PathBuf, line: usize },
    #[error(
        "the parameter {0} is unknown and seems to ask for TLS. Remove it, and say what you need with sslmode and \
         sslrootcert"
    )]
    UnknownTlsDemand(String),
    #[error("{demand} cannot be honoured, since {reason}; {remedy}")]
    Unmet {
        demand: &'static str,
        reason: &'static str,
        remedy: &'static str,
    },
}

impl UrlError {
    pub fn value(keyword: &'static str, expected: &str) -> Self {
        let expected = expected.into();
        Self::Value { keyword, expected }
    }
}
