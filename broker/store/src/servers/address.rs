//! Where each server listens, by `host`, `hostaddr` and `port`.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use super::url::{Parameters, UrlError};

const DEFAULT_PORT: u16 = 5432;
/// libpq has one of these compiled in.
const USUAL_SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/private/tmp", "/tmp"];

pub struct Address {
    pub host: Host,
    pub port: u16,
}

pub enum Host {
    /// With `ip`, the name is not looked up, and serves only for the certificate and the password file.
    Tcp { name: String, ip: Option<IpAddr> },
    /// As written: a folder, or `@name` in Linux's abstract namespace.
    Socket(String),
}

impl Address {
    pub fn all_in(parameters: &Parameters) -> Result<Vec<Self>, UrlError> {
        let list = |keyword| {
            let entries = parameters.get(keyword).unwrap_or("").split(',');
            Vec::from_iter(entries.map(str::trim))
        };
        let hosts = match parameters.get("host") {
            // Its name may hold a comma.
            Some(folder) if folder.starts_with('/') && Path::new(folder).is_dir() => vec![folder],
            _ => list("host"),
        };
        let lists = [hosts, list("hostaddr"), list("port")];
        let count = lists.iter().map(Vec::len).max().unwrap_or(1);
        let is_uneven = |list: &Vec<_>| list.len() != 1 && list.len() != count;
        if lists.iter().any(is_uneven) {
            return Err(UrlError::UnevenLists);
        }
        let address = |index: usize| {
            let [host, ip, port] = lists.each_ref().map(|list| list[index % list.len()]);
            Self::new(host, ip, port)
        };
        (0..count).map(address).collect()
    }

    pub fn is_local(&self) -> bool {
        match &self.host {
            Host::Socket(_) => true,
            Host::Tcp { name, ip } => ip
                .or_else(|| name.parse().ok())
                .map_or(name == "localhost", |ip| ip.is_loopback()),
        }
    }

    fn new(host: &str, ip: &str, port: &str) -> Result<Self, UrlError> {
        let bad_port = || {
            UrlError::value(
                "port",
                "a number from 1 to 65535; in a password, write / as %2F",
            )
        };
        let port = match port {
            "" => DEFAULT_PORT,
            _ => port.parse::<NonZeroU16>().map_err(|_| bad_port())?.get(),
        };
        let ip = (!ip.is_empty()).then(|| ip.parse::<IpAddr>()).transpose();
        let ip = ip.map_err(|_| UrlError::value("hostaddr", "an IP address"))?;
        let host = match (host, ip) {
            ("", None) => Host::local(port),
            ("", Some(address)) => Host::Tcp {
                name: address.to_string(),
                ip,
            },
            _ if host.starts_with(['/', '@']) => Host::Socket(host.into()),
            _ if host.contains('#') => {
                return Err(UrlError::value("host", "a name, an IP address or a folder"));
            }
            _ => Host::Tcp {
                name: host.trim_matches(['[', ']']).into(),
                ip,
            },
        };
        Ok(Self { host, port })
    }
}

impl Host {
    fn local(port: u16) -> Self {
        let has_socket = |folder: &&str| socket_in(Path::new(folder), port).exists();
        match USUAL_SOCKET_FOLDERS.into_iter().find(has_socket) {
            Some(folder) => Self::Socket(folder.into()),
            None => Self::Tcp {
                name: "localhost".into(),
                ip: None,
            },
        }
    }
}

/// tokio takes a leading NUL for the abstract namespace.
pub fn socket_folder(host: &str) -> PathBuf {
    host.strip_prefix('@')
        .map_or_else(|| host.into(), |name| format!("\0{name}").into())
}

pub fn socket_in(folder: &Path, port: u16) -> PathBuf {
    folder.join(format!(".s.PGSQL.{port}"))
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port;
        match &self.host {
            Host::Socket(folder) => write!(formatter, "the socket in {folder} for port {port}"),
            Host::Tcp { name, ip: Some(ip) } if *name != ip.to_string() => {
                write!(formatter, "{name}:{port} at {ip}")
            }
            Host::Tcp { name, .. } if name.contains(':') => write!(formatter, "[{name}]:{port}"),
            Host::Tcp { name, .. } => write!(formatter, "{name}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(rest: &str) -> Result<String, UrlError> {
        let all = Address::all_in(&Parameters::of(&format!("postgres://{rest}")))?;
        Ok(all
            .iter()
            .map(Address::to_string)
            .collect::<Vec<_>>()
            .join(", "))
    }

    #[test]
    fn lists_are_matched_by_position() {
        for (url, expected) in [
            ("a:1,b,[::1]:3", "a:1, b:5432, [::1]:3"),
            ("?host=a,b&port=1,2", "a:1, b:2"),
            ("a,b?port=7", "a:7, b:7"),
            (
                "a:1?host=/run/pg,::1",
                "the socket in /run/pg for port 1, [::1]:1",
            ),
            ("a,b?hostaddr=127.0.0.2,", "a:5432 at 127.0.0.2, b:5432"),
            ("?hostaddr=127.0.0.2,::1", "127.0.0.2:5432, [::1]:5432"),
        ] {
            assert_eq!(addresses(url).unwrap(), expected);
        }
    }

    #[test]
    fn a_folder_may_have_a_comma_in_its_name() {
        let folder = tempfile::Builder::new().prefix("a,b").tempdir().unwrap();
        let folder = folder.path().display();
        assert_eq!(
            addresses(&format!("?host={folder}")).unwrap(),
            format!("the socket in {folder} for port 5432")
        );
    }

    #[test]
    fn bad_entries_are_refused() {
        for url in [
            "?host=a,b,c&port=1,2",
            "a:0",
            "a:65536",
            "::1",
            "a?hostaddr=b",
        ] {
            assert!(addresses(url).is_err(), "{url}");
        }
    }
}
