//! The hosts that webhooks may reach. The check is on each address, since whoever owns a name decides where it leads.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use postern_protocol::matches_with_wildcards;
use tokio::net::lookup_host;
use url::Host;

/// Nobody on the internet can register a name that ends in one of these.
const INSIDE_DOMAINS: [&str; 5] = [".internal", ".local", ".localhost", ".svc", ".home.arpa"];

/// Cloud providers keep a machine's credentials at these, so no name leads there.
static METADATA: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| ranges("169.254.0.0/16 fe80::/10 fd00:ec2::254/128 100.100.100.200/32"));

/// The last five are IPv6's: all but its global unicast range, and the tunnels to IPv4 within that.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 \
         198.18.0.0/15 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/32 2002::/16",
    )
});

fn ranges(list: &str) -> Vec<IpNet> {
    list.split(' ').flat_map(str::parse).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutboundError {
    #[error(
        "webhooks may reach only the hosts in the setting outbound_hosts, which does not include {0}"
    )]
    Unlisted(String),
    #[error(
        "{0} leads to an address that is not public; add that address or its range to outbound_hosts"
    )]
    NotPublic(String),
    #[error("{0} cannot be looked up: {1}")]
    Unknown(String, String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutboundHosts(pub Vec<OutboundHost>);

#[derive(Clone, Debug, PartialEq)]
pub struct OutboundHost {
    place: Place,
    /// `None` stands for any.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Addresses(IpNet),
    /// It may be `*`, or start with `*.`.
    Name(String),
}

impl FromStr for OutboundHost {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let addresses = |text: &str| {
            let bare = text.trim_start_matches('[').trim_end_matches(']');
            let one = bare.parse().map(|ip: IpAddr| ip.to_canonical().into());
            let range: IpNet = one.or_else(|_| bare.parse()).ok()?;
            // 10.0.0.5/16 is as likely meant for one address as for the range.
            (range.trunc() == range).then_some(Place::Addresses(range))
        };
        let name = |text: &str| {
            let (wildcard, rest) = match text.strip_prefix("*.") {
                Some(rest) => ("*.", rest),
                None => ("", text),
            };
            match Host::parse(rest.trim_end_matches('.')) {
                Ok(Host::Domain(name))
                    if text == "*" || !(name.contains(['*', ';']) || name.starts_with('.')) =>
                {
                    Some(Place::Name(format!("{wildcard}{name}")))
                }
                _ => None,
            }
        };
        let place = |text: &str| addresses(text).or_else(|| name(text));
        let with_port = || {
            let (host, port) = text.rsplit_once(':')?;
            Some((place(host)?, Some(port.parse::<NonZeroU16>().ok()?.get())))
        };
        let (place, port) = place(text)
            .map(|place| (place, None))
            .or_else(with_port)
            .ok_or(())?;
        Ok(Self { place, port })
    }
}

impl OutboundHosts {
    /// Those of the host's addresses that may be called. There is at least one.
    pub async fn resolve(
        &self,
        host: Host<&str>,
        port: u16,
    ) -> Result<Vec<SocketAddr>, OutboundError> {
        let unlisted = || OutboundError::Unlisted(format!("{host}:{port}"));
        let (name, mut found) = match host {
            Host::Ipv4(ip) => (None, vec![(ip, port).into()]),
            Host::Ipv6(ip) => (None, vec![(ip, port).into()]),
            Host::Domain(name) => {
                let has_addresses = self
                    .on(port)
                    .any(|place| matches!(place, Place::Addresses(_)));
                // Even a look-up tells the name's owner something.
                if !has_addresses && !self.lists_name(Some(name), port) {
                    return Err(unlisted());
                }
                let unknown =
                    |error: std::io::Error| OutboundError::Unknown(name.into(), error.to_string());
                let found = lookup_host((name, port)).await.map_err(unknown)?;
                (Some(name), found.collect())
            }
        };
        found.retain(|address| self.allows(name, *address));
        match found.is_empty() {
            false => Ok(found),
            true if self.lists_name(name, port) => Err(OutboundError::NotPublic(host.to_string())),
            true => Err(unlisted()),
        }
    }

    /// Without a name, whether `*` is listed.
    pub fn lists_name(&self, name: Option<&str>, port: u16) -> bool {
        let name = name.unwrap_or_default().trim_end_matches('.');
        self.names_on(port)
            .any(|listed| matches_with_wildcards(listed.split('*'), name))
    }

    fn allows(&self, name: Option<&str>, address: SocketAddr) -> bool {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&ip));
        let is_inside = |listed: &str| {
            listed != "*"
                && (!listed.contains('.') || INSIDE_DOMAINS.iter().any(|end| listed.ends_with(end)))
        };
        let name = name.unwrap_or_default().trim_end_matches('.');
        self.on(port).any(|place| match place {
            Place::Addresses(range) => range.contains(&ip),
            Place::Name(listed) => {
                let barred = if is_inside(listed) {
                    &METADATA
                } else {
                    &NOT_PUBLIC
                };
                matches_with_wildcards(listed.split('*'), name) && !is_in(barred)
            }
        })
    }

    fn on(&self, port: u16) -> impl Iterator<Item = &Place> {
        let fitting = self
            .0
            .iter()
            .filter(move |host| host.port.is_none_or(|own| own == port));
        fitting.map(|host| &host.place)
    }

    fn names_on(&self, port: u16) -> impl Iterator<Item = &str> {
        self.on(port).filter_map(|place| match place {
            Place::Name(name) => Some(name.as_str()),
            Place::Addresses(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_must_be_listed_or_fit_its_listed_name() {
        for (listed, name, address, is_allowed) in [
            ("10.0.0.5", "", "10.0.0.5:80", true),
            ("10.0.0.5", "any.example.com", "10.0.0.5:80", true),
            ("10.0.0.5", "", "[::ffff:10.0.0.5]:80", true),
            ("10.0.0.5", "", "10.0.0.6:80", false),
            ("10.0.0.5:81", "", "10.0.0.5:80", false),
            ("10.0.0.0/8:80", "", "10.9.9.9:80", true),
            ("::1", "", "[::1]:80", true),
            ("[::1]:80", "", "[::1]:80", true),
            ("[::1]:81", "", "[::1]:80", false),
            (
                "Hooks.Example.com.",
                "hooks.example.com",
                "203.0.113.1:443",
                true,
            ),
            ("hooks.example.com", "", "203.0.113.1:443", false),
            (
                "hooks.example.com",
                "hooks.example.com",
                "10.0.0.5:443",
                false,
            ),
            (
                "hooks.example.com",
                "hooks.example.com",
                "[::ffff:127.0.0.1]:443",
                false,
            ),
            (
                "*.example.com",
                "a.b.example.com.",
                "[2001:db8::1]:443",
                true,
            ),
            ("*.example.com", "a.example.com", "[fd12::1]:443", false),
            (
                "*.example.com",
                "a.example.com",
                "[64:ff9b::a00:5]:443",
                false,
            ),
            ("*.example.com", "badexample.com", "203.0.113.1:443", false),
            ("worker", "worker", "172.18.0.3:80", true),
            (
                "*.svc.cluster.local",
                "a.b.svc.cluster.local",
                "10.96.0.9:80",
                true,
            ),
            ("*.internal", "a.internal", "169.254.0.1:80", false),
            ("*", "", "203.0.113.1:443", true),
            ("*:443", "example.com", "203.0.113.1:80", false),
            ("*", "localhost", "127.0.0.1:80", false),
            ("*", "", "0.0.0.0:80", false),
        ] {
            let hosts = OutboundHosts(vec![listed.parse().unwrap()]);
            let name = Some(name).filter(|name| !name.is_empty());
            let found = hosts.allows(name, address.parse().unwrap());
            assert_eq!(found, is_allowed, "{listed}: {name:?} at {address}");
        }
        assert_eq!([METADATA.len(), NOT_PUBLIC.len()], [4, 15]);
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in [
            "https://a.example.com",
            "a.example.com/path",
            "a b",
            "a;b",
            "a*.com",
            "10.0.0",
            "10.0.0.0/33",
            "a:http",
            "a:0",
            ".example.com",
            "10.0.0.5/16",
            "*.",
        ] {
            assert_eq!(text.parse::<OutboundHost>(), Err(()), "{text}");
        }
    }
}
