//! Why a login failed, and whether waiting can mend that.

use std::io;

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

impl LoginError {
    /// For an ErrorResponse of the server.
    pub(super) fn from_server(code: &str, message: &str) -> Self {
        let is_refusal = match code {
            PROTOCOL_VIOLATION => POOLER_REFUSALS.iter().any(|refusal| message.contains(refusal)),
            _ => REFUSING_CODES.iter().any(|start| code.starts_with(start)),
        };
        if is_refusal { Self::Refused(message.to_owned()) } else { Self::Away(message.to_owned()) }
    }
}

impl From<io::Error> for LoginError {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
            Some(cause) => Self::Refused(format!("TLS failed: {cause}")),
            None => Self::Away(error.to_string()),
        }
    }
}

impl From<sqlx::Error> for LoginError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => {
                Self::from_server(&error.code().unwrap_or_default(), error.message())
            }
            sqlx::Error::Io(error) => error.into(),
            sqlx::Error::Tls(_) | sqlx::Error::Configuration(_) => Self::Refused(error.to_string()),
            _ => Self::Away(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refusal(code: &str, message: &str) -> bool {
        matches!(LoginError::from_server(code, message), LoginError::Refused(_))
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
        for message in ["SASL authentication failed", "no such database: shop", "SSL required"] {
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
