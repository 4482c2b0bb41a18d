//! Why a login failed, and whether waiting can mend that.

use std::io;

use super::tls::TlsProblem;

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    /// It may pass by itself, as when the server is down, starting or full.
    #[error("{0}")]
    Away(String),
    /// Somebody has to change the URL or the server, as with a wrong password.
    #[error("{0}")]
    Refused(String),
}

/// PgBouncer gives all its errors this code, so only the text tells a wrong password from an absent server.
const PROTOCOL_VIOLATION: &str = "08P01";
const POOLER_REFUSALS: [&str; 8] = [
    "authentication failed",
    "login rejected",
    "no such user",
    "no such database",
    "unsupported startup parameter",
    "unsupported options startup parameter",
    "SSL required",
    "bouncer config error",
];

/// Authorization; no such database; a privilege, or a name in `options`; a value in `options`; a missing feature; a
/// setting that no session may change.
const REFUSING_CODES: [&str; 6] = ["28", "3D", "42", "22", "0A", "55P02"];

/// Among others, for a missing line in `pg_hba.conf`.
const INVALID_AUTHORIZATION: &str = "28000";

impl LoginError {
    /// Waiting may help if it may help either of two ways to log in. `way` describes the second.
    pub(super) fn followed_by(self, way: &str, second: Self) -> Self {
        let mut text = self.to_string();
        if text != second.to_string() {
            text += &format!("; {way}: {second}");
        }
        match (self, second) {
            (Self::Refused(_), Self::Refused(_)) => Self::Refused(text),
            _ => Self::Away(text),
        }
    }
}

/// Why one attempt failed, in enough detail to choose the next.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Network(io::Error),
    #[error("{message}")]
    Server { code: String, message: String },
    #[error("the server does not take TLS, which database_url asks for; set ssl = on there")]
    NoTls,
    #[error("{0}")]
    Tls(#[from] TlsProblem),
    #[error("{0}")]
    Authentication(#[from] AuthenticationProblem),
    /// sqlx could not go on with this server, though the tunnel may.
    #[error("the driver could not log in")]
    Driver,
    #[error("the server's response is not from PostgreSQL, or PostgreSQL is not ready")]
    Garbled,
}

#[derive(Debug, thiserror::Error)]
pub enum AuthenticationProblem {
    #[error(
        "require_auth does not allow {0}, the method of authentication that the server chose; change pg_hba.conf"
    )]
    Forbidden(&'static str),
    #[error(
        "channel_binding=require is not met, since {0}. It needs TLS, and scram-sha-256 in pg_hba.conf"
    )]
    Unbound(&'static str),
    #[error(
        "the server asks for {0} authentication, which Postern does not support; use scram-sha-256 for Postern's role in pg_hba.conf"
    )]
    Unsupported(&'static str),
    #[error("the server asks for a password, and none is given")]
    NoPassword,
    #[error("the server did not prove that it knows the password")]
    Unproven,
}

impl Failure {
    /// Whether the server would not talk with this encryption, or without any.
    pub fn may_depend_on_encryption(&self) -> bool {
        match self {
            Self::NoTls | Self::Tls(_) => true,
            Self::Server { code, message } => {
                code == INVALID_AUTHORIZATION
                    || message.contains("SSL required")
                    || message.contains("login rejected")
            }
            _ => false,
        }
    }

    fn is_lasting(&self) -> bool {
        match self {
            Self::NoTls | Self::Tls(_) | Self::Authentication(_) => true,
            Self::Network(_) | Self::Driver | Self::Garbled => false,
            Self::Server { code, message } if code == PROTOCOL_VIOLATION => POOLER_REFUSALS
                .iter()
                .any(|refusal| message.contains(refusal)),
            Self::Server { code, .. } => REFUSING_CODES.iter().any(|start| code.starts_with(start)),
        }
    }
}

impl From<Failure> for LoginError {
    fn from(failure: Failure) -> Self {
        if failure.is_lasting() {
            Self::Refused(failure.to_string())
        } else {
            Self::Away(failure.to_string())
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error
            .get_ref()
            .and_then(|cause| cause.downcast_ref::<rustls::Error>())
        {
            Some(cause) => Self::Tls(cause.clone().into()),
            None => Self::Network(error),
        }
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => Self::Server {
                code: error.code().unwrap_or_default().into(),
                message: error.message().into(),
            },
            sqlx::Error::Io(error) => error.into(),
            // Its text may quote the password.
            _ => Self::Driver,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refusal(code: &str, message: &str) -> bool {
        Failure::Server {
            code: code.into(),
            message: message.into(),
        }
        .is_lasting()
    }

    #[test]
    fn the_code_says_whether_postgresql_may_let_us_in_later() {
        for code in ["28P01", "28000", "3D000", "42501", "42704", "22023"] {
            assert!(is_refusal(code, ""), "{code}");
        }
        for code in ["57P03", "57P01", "53300", "55000", "08006", "XX000", ""] {
            assert!(!is_refusal(code, ""), "{code}");
        }
    }

    #[test]
    fn the_text_says_whether_pgbouncer_may_let_us_in_later() {
        for message in [
            "SASL authentication failed",
            "no such database: shop",
            "SSL required",
        ] {
            assert!(is_refusal("08P01", message), "{message}");
        }
        for message in [
            "pgbouncer cannot connect to server",
            "client_login_timeout (server down)",
            "no more connections allowed (max_client_conn)",
            "server login has been failing, try again later (server_login_retry)",
        ] {
            assert!(!is_refusal("08P01", message), "{message}");
        }
    }
}
