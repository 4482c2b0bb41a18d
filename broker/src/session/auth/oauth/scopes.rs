//! A scope that gives a permission: `read:vhost/name`, or `write:vhost/exchange/routing-key`.

use percent_encoding::percent_decode_str;
use postern_catalog::matches_with_wildcards;

use crate::session::auth::Access;

/// The texts around each `*`.
struct Wildcards(Vec<String>);

impl Wildcards {
    /// A variable's value is only text, whatever it holds.
    fn parse(text: &str, value_of: impl Fn(&str) -> Option<String>) -> Self {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let expanded = |part: &str| {
            let mut pieces = part.split('{');
            let start = decoded(pieces.next().unwrap_or_default());
            pieces.fold(start, |text, piece| {
                let variable = piece.split_once('}');
                let replaced =
                    variable.and_then(|(name, rest)| Some(value_of(name)? + &decoded(rest)));
                text + &replaced.unwrap_or_else(|| format!("{{{}", decoded(piece)))
            })
        };
        Self(text.split('*').map(expanded).collect())
    }

    fn matches(&self, name: &str) -> bool {
        matches_with_wildcards(self.0.iter().map(String::as_str), name)
    }
}

pub struct Scope {
    pub access: Access,
    names: Wildcards,
    /// Without them, it gives nothing on a topic exchange.
    routing_keys: Option<Wildcards>,
}

impl Scope {
    /// `None` unless it gives a permission in `vhost`. `claim` has the values of variables other than `{vhost}`.
    pub fn in_vhost(
        text: &str,
        vhost: &str,
        claim: impl Fn(&str) -> Option<String>,
    ) -> Option<Self> {
        let (access, resource) = text.split_once(':')?;
        let access = Access::ALL
            .into_iter()
            .find(|each| each.to_string() == access)?;
        let value_of = |name: &str| {
            (name == "vhost")
                .then(|| vhost.to_owned())
                .or_else(|| claim(name))
        };
        let mut parts = resource
            .split('/')
            .map(|part| Wildcards::parse(part, value_of));
        let is_here = parts.next()?.matches(vhost);
        let scope = Self {
            access,
            names: parts.next()?,
            routing_keys: parts.next(),
        };
        (is_here && parts.next().is_none()).then_some(scope)
    }

    pub fn allows(&self, access: Access, name: &str) -> bool {
        self.access == access && self.names.matches(name)
    }

    pub fn allows_key(&self, access: Access, exchange: &str, key: &str) -> bool {
        self.allows(access, exchange)
            && self
                .routing_keys
                .as_ref()
                .is_some_and(|keys| keys.matches(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(text: &str) -> Option<Scope> {
        Scope::in_vhost(text, "/", |name| (name == "sub").then(|| "a*".to_owned()))
    }

    #[test]
    fn a_scope_has_wildcards_escapes_and_variables() {
        let own = scope("write:%2F/{vhost}x-{sub}-*/u.{sub}.{other}").unwrap();
        assert!(own.allows_key(Access::Write, "/x-a*-1", "u.a*.{other}"));
        assert!(!own.allows(Access::Write, "/x-ab-1") && !own.allows(Access::Read, "/x-a*-1"));
        let star = scope("read:*/%2A").unwrap();
        assert!(star.allows(Access::Read, "*") && !star.allows(Access::Read, "q"));
        assert!(!star.allows_key(Access::Read, "*", "key"));
        for useless in [
            "read:shop/*",
            "read:*",
            "read:*/*/*/*",
            "tag:management",
            "openid",
        ] {
            assert!(scope(useless).is_none(), "{useless}");
        }
    }
}
