//! Cuts `postgres://user:password@host:port,host:port/database?name=value` into its parts.
//!
//! This is not the web's grammar, so the `url` crate cannot read it. tokio-postgres's parser refuses `sslrootcert`,
//! `sslmode=verify-full` and every parameter that it does not know, and does not split `host=a,b`.

use percent_encoding::percent_decode_str;

use super::{UrlError, keywords};

/// They differ only after the hosts.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// `+` and `#` stand for themselves.
    Libpq,
    /// As in sqlx and most URL builders, `+` in the query is a space, and `#` starts a comment.
    Web,
}

pub struct Parts {
    /// By keyword, if not empty.
    pub before_query: Vec<(&'static str, String)>,
    pub query: Vec<(String, String)>,
}

pub fn depends_on_syntax(url: &str) -> bool {
    let Some((_, rest)) = url.split_once("://") else {
        return false;
    };
    let (_, rest) = split_login(rest);
    without_comment(rest) != rest
        || rest
            .split_once('?')
            .is_some_and(|(_, query)| query.contains('+'))
}

pub fn split(url: &str, syntax: Syntax) -> Result<Parts, UrlError> {
    let (scheme, rest) = url.split_once("://").ok_or(UrlError::Scheme)?;
    if !["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()) {
        return Err(UrlError::Scheme);
    }
    let (login, rest) = split_login(rest);
    let rest = if syntax == Syntax::Web {
        without_comment(rest)
    } else {
        rest
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports) = split_servers(servers)?;

    if is_end_of_login(database) {
        return Err(UrlError::StrayAt);
    }
    let database = database.trim_start_matches('/');
    let named = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let given = named.into_iter().filter(|(_, text)| !text.is_empty());
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    Ok(Parts {
        before_query: given
            .map(|(keyword, text)| Ok((keyword, decode(text)?)))
            .collect::<Result<_, _>>()?,
        query: pairs
            .map(|pair| split_pair(pair, syntax))
            .collect::<Result<_, _>>()?,
    })
}

/// The login ends at an `@` before the first `/`, so a password may hold `?`, `#` and even `@`.
fn split_login(text: &str) -> (&str, &str) {
    let starts_query = |position: usize| {
        let name = text[position + 1..].split_once('=').map(|(name, _)| name);
        name.and_then(keywords::find).is_some()
    };
    let mut login_end = None;
    for (position, character) in text.char_indices() {
        match character {
            '@' => login_end = Some(position),
            '?' if starts_query(position) => break,
            '/' => break,
            _ => {}
        }
    }
    login_end.map_or(("", text), |end| (&text[..end], &text[end + 1..]))
}

/// Whether `text` has the `@host:` or `@host/` of a password that an unescaped `/` has cut in two. The first piece
/// would be taken for the host, and be shown as such.
fn is_end_of_login(text: &str) -> bool {
    text.split_once('@')
        .is_some_and(|(_, after)| after.contains([':', '/']))
}

/// A `#` with parameters after it starts no comment, or `password=a#b&sslmode=require` would lose its TLS.
fn without_comment(text: &str) -> &str {
    match text.split_once('#') {
        Some((before, comment)) if !before.ends_with('=') && !comment.contains(['?', '&', '=']) => {
            before
        }
        _ => text,
    }
}

/// Turns `a:1,b` into `a,b` and `1,`, as `host` and `port` would list them.
fn split_servers(servers: &str) -> Result<(String, String), UrlError> {
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for server in servers.split(',').map(str::trim) {
        let (host, port) = match server.strip_prefix('[') {
            Some(bracketed) => match bracketed.split_once(']') {
                Some((host, "")) => (host, ""),
                Some((host, rest)) => (host, rest.strip_prefix(':').ok_or(UrlError::Brackets)?),
                None => return Err(UrlError::Brackets),
            },
            None => server.split_once(':').unwrap_or((server, "")),
        };
        hosts.push(host);
        ports.push(port);
    }
    if ports.iter().all(|port| port.is_empty()) {
        ports.clear();
    }
    Ok((hosts.join(","), ports.join(",")))
}

fn split_pair(pair: &str, syntax: Syntax) -> Result<(String, String), UrlError> {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    let name = decode(name)?;
    let is_setting = keywords::setting_in(&name).is_some();
    if !is_setting && keywords::find(&name).is_none() && is_end_of_login(pair) {
        return Err(UrlError::StrayAt);
    }
    // libpq has no `options[x]`, so that is always read as sqlx reads it.
    let value = if syntax == Syntax::Web || is_setting {
        decode(&value.replace('+', " "))?
    } else {
        decode(value)?
    };
    Ok((name, value))
}

fn decode(text: &str) -> Result<String, UrlError> {
    let decoded = percent_decode_str(text)
        .decode_utf8()
        .ok()
        .filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or(UrlError::Escape)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rest: &str, syntax: Syntax) -> String {
        let parts = split(&format!("postgres://{rest}"), syntax).unwrap();
        let before_query = parts
            .before_query
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value));
        let pairs: Vec<_> = before_query
            .chain(parts.query)
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        pairs.join(" ")
    }

    #[test]
    fn it_reads_what_libpq_reads() {
        for (url, expected) in [
            ("", ""),
            ("u@/db?host=/run", "user=u dbname=db host=/run"),
            (
                "u:p?w#x,y:z@a/db",
                "user=u password=p?w#x,y:z host=a dbname=db",
            ),
            ("a:1,b,[::1]:3,[::2]", "host=a,b,::1,::2 port=1,,3,"),
            (":5/d%20b", "port=5 dbname=d b"),
            ("%2Frun%2Fpg/db", "host=/run/pg dbname=db"),
            (
                "a/db?password=a+b#c@d/e",
                "host=a dbname=db password=a+b#c@d/e",
            ),
            (
                "u@a?application_name=x@y",
                "user=u host=a application_name=x@y",
            ),
            ("a/d@b", "host=a dbname=d@b"),
        ] {
            assert_eq!(read(url, Syntax::Libpq), expected);
        }
    }

    #[test]
    fn it_reads_what_only_sqlx_reads() {
        for (url, expected) in [
            (
                "u@x:p@w%@a:1, b:2//db",
                "user=u@x password=p@w% host=a,b port=1,2 dbname=db",
            ),
            (
                "a?user=u@x&&options=-c+a=1&",
                "host=a user=u@x options=-c a=1",
            ),
            ("a/db#note", "host=a dbname=db"),
            (
                "a?password=a#b&sslmode=require",
                "host=a password=a#b sslmode=require",
            ),
        ] {
            assert_eq!(read(url, Syntax::Web), expected);
        }
    }

    #[test]
    fn it_refuses_what_has_no_sure_meaning() {
        for rest in [
            "u:12/w@a/db",
            "u:p@w/x@a:1",
            "[::1",
            "[::1]5",
            "a/%00",
            "a?user=%ff",
        ] {
            assert!(
                split(&format!("postgres://{rest}"), Syntax::Libpq).is_err(),
                "{rest}"
            );
        }
    }
}
