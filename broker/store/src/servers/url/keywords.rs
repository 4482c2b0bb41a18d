//! The names of parameters, and how other drivers spell them.

/// Each with the variable that gives its default.
pub const KEYWORDS: &[(&str, Option<&str>)] = &[
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("service", Some("PGSERVICE")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("application_name", Some("PGAPPNAME")),
    ("fallback_application_name", None),
    // sqlx puts PGOPTIONS before it.
    ("options", None),
    ("statement_cache_capacity", None),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("ssl", None),
    ("requiressl", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslsni", Some("PGSSLSNI")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
];

const KEEPALIVES: &str = "Postern detects dead connections with database_timeout";

/// Parameters of libpq that cost no safety if ignored, each with the reason.
pub const WITHOUT_EFFECT: &[(&str, &str)] = &[
    ("client_encoding", "Postern always speaks UTF-8"),
    ("keepalives", KEEPALIVES),
    ("keepalives_idle", KEEPALIVES),
    ("keepalives_interval", KEEPALIVES),
    ("keepalives_count", KEEPALIVES),
    ("tcp_user_timeout", KEEPALIVES),
    ("load_balance_hosts", "Postern connects only to the primary"),
    ("sslcompression", "TLS is never compressed"),
    ("sslkeylogfile", "Postern never logs keys"),
    ("sslpassword", "Postern reads only unencrypted keys"),
];

/// `sslrootcert` in sqlx.
const SSL_CA: &str = "ssl-ca";

/// The keyword that `name` means, so that `ssl_mode`, `ssl-mode` and `sslMode` all mean `sslmode`.
pub fn find(name: &str) -> Option<&'static str> {
    if are_alike(name, SSL_CA) {
        return Some("sslrootcert");
    }
    let honoured = KEYWORDS.iter().map(|(keyword, _)| *keyword);
    let ignored = WITHOUT_EFFECT.iter().map(|(keyword, _)| *keyword);
    honoured
        .chain(ignored)
        .find(|keyword| are_alike(keyword, name))
}

/// The `x` of sqlx's `options[x]`.
pub fn setting_in(name: &str) -> Option<&str> {
    name.strip_prefix("options[")?.strip_suffix(']')
}

pub fn are_alike(one: &str, other: &str) -> bool {
    simplified(one) == simplified(other)
}

/// For an unknown parameter, such as a misspelt `sslmode`, or another driver's `useSSL=true`.
pub fn seems_to_ask_for_tls(name: &str, value: &str) -> bool {
    const LAX_VALUES: [&str; 10] = [
        "0",
        "false",
        "no",
        "off",
        "disable",
        "disabled",
        "allow",
        "prefer",
        "acceptinvalidcerts",
        "org.postgresql.ssl.nonvalidatingfactory",
    ];
    let name = simplified(name);
    let value = simplified(value);
    let is_about_tls = ["ssl", "tls", "encrypt"]
        .iter()
        .any(|word| name.contains(word));
    (is_about_tls && !LAX_VALUES.contains(&&*value))
        || ["require", "verifyca", "verifyfull"].contains(&&*value)
}

fn simplified(word: &str) -> String {
    word.trim().replace(['-', '_'], "").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_other_drivers_are_understood() {
        for (name, keyword) in [
            ("ssl-mode", "sslmode"),
            ("ssl_mode", "sslmode"),
            ("ssl-ca", "sslrootcert"),
            ("ssl-root-cert", "sslrootcert"),
            ("ssl-key", "sslkey"),
            ("statement-cache-capacity", "statement_cache_capacity"),
            ("channelBinding", "channel_binding"),
            ("gssEncMode", "gssencmode"),
            ("ApplicationName", "application_name"),
        ] {
            assert_eq!(find(name), Some(keyword));
        }
        assert_eq!(find("schema"), None);
    }

    #[test]
    fn an_unknown_demand_for_tls_is_noticed() {
        for (name, value) in [
            ("useSSL", "true"),
            ("tls", ""),
            ("slmode", "verify-full"),
            ("sslaccept", "strict"),
        ] {
            assert!(seems_to_ask_for_tls(name, value), "{name}");
        }
        for (name, value) in [
            ("useSSL", "false"),
            ("schema", "public"),
            ("sslaccept", "accept_invalid_certs"),
        ] {
            assert!(!seems_to_ask_for_tls(name, value), "{name}");
        }
    }
}
