//! What the parameters ask of authentication.

use crate::servers::address::Host;
use crate::servers::url::{Parameters, UrlError};

const METHODS: [&str; 7] = [
    "none",
    "password",
    "md5",
    "scram-sha-256",
    "gss",
    "sspi",
    "oauth",
];
const LEVELS: [(&str, bool); 3] = [("disable", false), ("prefer", false), ("require", true)];

pub struct Demands {
    /// By `require_auth`.
    methods: Vec<&'static str>,
    pub channel_binding: bool,
}

impl Demands {
    pub fn new(parameters: &Parameters, host: &Host) -> Result<Self, UrlError> {
        if parameters.choice("gssencmode", &LEVELS)? == Some(true) {
            return Err(UrlError::Unmet {
                demand: "gssencmode=require",
                reason: "Postern has no GSSAPI",
                remedy: "set gssencmode=disable, and encrypt with sslmode=verify-full",
            });
        }
        if matches!(host, Host::Socket(_)) && parameters.get("requirepeer").is_some() {
            return Err(UrlError::Unmet {
                demand: "requirepeer",
                reason: "Postern does not check which user runs the server behind a socket",
                remedy: "remove it, and keep the socket in a folder that only the server can write to",
            });
        }
        Ok(Self {
            methods: parameters
                .get("require_auth")
                .map_or(Ok(METHODS.into()), allowed_methods)?,
            channel_binding: parameters.choice("channel_binding", &LEVELS)? == Some(true),
        })
    }

    pub fn are_any(&self) -> bool {
        self.channel_binding || self.methods.len() < METHODS.len()
    }

    pub fn allow(&self, method: &str) -> bool {
        self.methods.contains(&method)
    }
}

/// The list names either the allowed methods, or the forbidden ones with `!` before each.
fn allowed_methods(list: &str) -> Result<Vec<&'static str>, UrlError> {
    let forbids = list.starts_with('!');
    let method = |entry| {
        let name = if forbids {
            str::strip_prefix(entry, '!')
        } else {
            Some(entry)
        };
        name.filter(|name| METHODS.contains(name))
    };
    let Some(listed) = list.split(',').map(method).collect::<Option<Vec<_>>>() else {
        let methods = METHODS.join(", ");
        let expected = format!("a list from {methods}, with ! before all or none of them");
        return Err(UrlError::value("require_auth", &expected));
    };
    let is_allowed = |method: &&str| listed.contains(method) != forbids;
    Ok(METHODS.into_iter().filter(is_allowed).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn require_auth_allows_or_forbids() {
        assert_eq!(allowed_methods("md5,none").unwrap(), ["none", "md5"]);
        assert_eq!(
            allowed_methods("!password,!md5,!gss,!sspi,!oauth").unwrap(),
            ["none", "scram-sha-256"]
        );
        for list in ["md5,!none", "!md5,none", "scram", "md5,"] {
            assert!(allowed_methods(list).is_err(), "{list}");
        }
    }
}
