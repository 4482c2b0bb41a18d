//! Turns a key's text into its value. An error completes "must be …" and never repeats the text.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;
use postern_protocol::LARGEST_BODY_BYTES;
use ureq::http::Uri;
use url::Url;

use super::Secret;
use crate::session::OutboundHosts;

/// Keeps `Instant + timeout` and PostgreSQL's 32-bit milliseconds from overflowing.
const MAX_DURATION: Duration = Duration::from_secs(24 * 24 * 60 * 60);
const MAX_COUNT: u64 = 1_000_000_000;
/// A node remembers each wrong password.
const MAX_WRONG_PASSWORDS: u64 = 100;
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Listener {
    Native,
    Amqp,
    Mqtt,
    Stomp,
    Http,
    Management,
    Metrics,
    Peer,
}

pub(super) fn choices<T: ValueEnum>(text: &str) -> Result<Vec<T>, String> {
    let entries = text.split(',').filter(|entry| !entry.trim().is_empty());
    entries
        .map(|entry| {
            choice(entry).map_err(|expected| format!("a list in which each is {expected}"))
        })
        .collect()
}

pub(super) fn choice<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text.trim(), true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(T::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        format!("one of {}", names.join(", "))
    })
}

pub(super) fn folder(text: &str) -> Result<PathBuf, String> {
    match text.trim() {
        path if path.is_empty() || path.contains(char::is_control) => {
            Err("the path of a folder".into())
        }
        path if path == "~" || path.starts_with("~/") => {
            Err("a path without ~, which only a shell expands".into())
        }
        path => Ok(path.into()),
    }
}

pub(super) fn file(text: &str) -> Result<Option<PathBuf>, String> {
    (!text.trim().is_empty())
        .then(|| folder(text).map_err(|expected| expected.replace("folder", "file")))
        .transpose()
}

pub(super) fn text(text: &str) -> Result<Option<String>, String> {
    match text.trim() {
        text if text
            .contains(|c: char| c.is_whitespace() || c.is_control() || is_invisible_space(c)) =>
        {
            Err("text without spaces".into())
        }
        text => Ok((!text.is_empty()).then(|| text.to_owned())),
    }
}

pub(super) fn texts(list: &str) -> Result<Vec<String>, String> {
    let entries = list.split(',').filter_map(|entry| text(entry).transpose());
    entries
        .collect::<Result<_, _>>()
        .map_err(|_| "a list with commas between its entries".into())
}

/// Each as a browser writes it.
pub(super) fn origins(list: &str) -> Result<Vec<String>, String> {
    let origin = |entry: &String| {
        let url = Url::parse(entry).ok()?;
        let origin = url.origin().ascii_serialization();
        (url.as_str() == format!("{origin}/") && !origin.contains(['*', ';'])).then_some(origin)
    };
    let origins = texts(list)?.iter().map(origin).collect::<Option<_>>();
    origins.ok_or_else(|| "a list of origins such as https://app.example.com, each with its scheme and with no path or wildcard".into())
}

pub(super) fn outbound_hosts(list: &str) -> Result<OutboundHosts, String> {
    let hosts = texts(list)?
        .iter()
        .map(|entry| entry.parse())
        .collect::<Result<_, _>>();
    hosts.map(OutboundHosts).map_err(|()| {
        "a list of names, addresses or ranges with no scheme or path, such as hooks.example.com, *.example.com, 10.0.0.5:8080 or 10.0.0.0/8".into()
    })
}

pub(super) fn aliases(list: &str) -> Result<BTreeMap<String, String>, String> {
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    let pairs = entries.map(|entry| {
        entry
            .split_once('=')
            .map(|(alias, scopes)| (alias.trim().to_owned(), scopes.trim().to_owned()))
    });
    pairs
        .collect::<Option<_>>()
        .ok_or_else(|| "a list in which each entry is alias=scopes".into())
}

pub(super) fn web_address(address: &str) -> Result<Option<String>, String> {
    let address = Some(address.trim()).filter(|address| !address.is_empty());
    let is_sound = address.is_none_or(is_authentic_source);
    is_sound
        .then(|| address.map(str::to_owned))
        .ok_or_else(|| "an https:// URL, or an http:// one on loopback".into())
}

/// Whether nobody on the network can answer in its place.
pub fn is_authentic_source(url: &str) -> bool {
    let url = url.parse::<Uri>().unwrap_or_default();
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    url.scheme_str() == Some("https") || (url.scheme_str() == Some("http") && is_loopback)
}

pub(super) fn secret(text: &str) -> Result<Option<Secret>, String> {
    // Trimming could change a password that its owner meant, and keeping a stray newline locks them out.
    if text != text.trim() || text.contains('\0') {
        return Err("text with no NUL, and no space or line break at either end".into());
    }
    if text.contains(is_invisible_space) {
        return Err(
            "free of non-breaking and zero-width spaces, which pasting can bring in".into(),
        );
    }
    Ok((!text.is_empty()).then(|| text.to_owned().into()))
}

pub(super) fn is_invisible_space(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}

pub(super) fn database_url(text: &str) -> Result<Option<Secret>, String> {
    let url = text.trim();
    let scheme = url.split_once("://").map(|(scheme, _)| scheme);
    match scheme.map(str::to_ascii_lowercase).as_deref() {
        Some("postgres" | "postgresql") => secret(url),
        Some("jdbc:postgresql") => Err("a URL without the jdbc: before postgresql://".into()),
        _ if url.is_empty() => Ok(None),
        _ => Err("a URL such as postgres://user:password@host:5432/database".into()),
    }
}

pub(super) fn user_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(format!(
            "a name of 1 to {MAX_NAME_BYTES} bytes with no control characters"
        ));
    }
    Ok(name.to_owned())
}

pub(super) fn node_id(text: &str) -> Result<u64, String> {
    number_in(text, 1..=u16::MAX.into())
}

pub(super) fn count<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    number_in(text, 1..=MAX_COUNT)
}

pub(super) fn channels(text: &str) -> Result<u16, String> {
    number_in(text, 1..=u16::MAX.into())
}

pub(super) fn database_connections(text: &str) -> Result<usize, String> {
    number_in(text, 5..=100)
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    let flag = text.trim().to_ascii_lowercase().parse();
    flag.map_err(|_| "true or false".to_owned())
}

pub(super) fn wrong_passwords(text: &str) -> Result<usize, String> {
    number_in(text, 1..=MAX_WRONG_PASSWORDS)
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    size_up_to(text, LARGEST_BODY_BYTES)
}

pub(super) fn memory(text: &str) -> Result<usize, String> {
    size_up_to(text, 2 << 30)
}

pub(super) fn total_memory(text: &str) -> Result<usize, String> {
    size_up_to(text, 64 << 30)
}

fn size_up_to(text: &str, max: usize) -> Result<usize, String> {
    let text = text.trim().replace(char::is_whitespace, " ");
    let size = text.strip_prefix('+').unwrap_or(&text).parse::<ByteSize>();
    let max_mib = max >> 20;
    // Programs differ on whether a bare `m` is a million bytes or a mebibyte.
    let is_ambiguous = text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']);
    size.ok()
        .filter(|_| !is_ambiguous)
        .and_then(|size| usize::try_from(size.as_u64()).ok())
        .filter(|bytes| (1 << 10..=max).contains(bytes))
        .ok_or_else(|| {
            format!("a size such as 65536, \"512KiB\" or \"16MiB\", from 1KiB to {max_mib}MiB")
        })
}

fn number_in<T: TryFrom<u64>>(text: &str, allowed: RangeInclusive<u64>) -> Result<T, String> {
    let (least, most) = allowed.into_inner();
    let number = text.trim().parse().ok();
    number
        .filter(|number| (least..=most).contains(number))
        .and_then(|number| T::try_from(number).ok())
        .ok_or_else(|| format!("a whole number from {least} to {most}"))
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(&text.trim().to_ascii_lowercase())
        .ok()
        .filter(|duration| (Duration::from_millis(1)..=MAX_DURATION).contains(duration))
        .ok_or_else(|| {
            "a duration with its unit, such as \"500ms\", \"30s\" or \"5m\", from 1ms to 24d".into()
        })
}

pub(super) fn retention(text: &str) -> Result<Option<Duration>, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        // A bare `m` is minutes, and in a retention it is more likely meant as months.
        text => humantime::parse_duration(text)
            .ok()
            .filter(|duration| *duration >= Duration::from_secs(1) && !text.ends_with('m'))
            .map(Some)
            .ok_or_else(|| {
                "a duration of at least 1s with its unit, such as \"90d\", \"6months\" or \"30min\""
                    .into()
            }),
    }
}

pub(super) fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let address = match host_and_port(text.trim()) {
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => {
            Some((Ipv4Addr::LOCALHOST, port).into())
        }
        _ => text.trim().parse().ok(),
    };
    address.ok_or_else(|| {
        "an IP address or localhost, and a port, such as 127.0.0.1:5678, 0.0.0.0:5678 or [::1]:5678".into()
    })
}

pub(super) fn optional_address(text: &str) -> Result<Option<SocketAddr>, String> {
    (!text.trim().is_empty())
        .then(|| listen_address(text))
        .transpose()
}

pub(super) fn advertised_host(text: &str) -> Result<String, String> {
    match text.trim() {
        host if host.is_empty() || host.parse::<Ipv6Addr>().is_ok() => Ok(host.to_owned()),
        host => bare_host(host)
            .map(str::to_owned)
            .ok_or("a host name or IP address, without a port".into()),
    }
}

pub(super) fn peers(text: &str) -> Result<BTreeMap<u64, String>, String> {
    let mut peers = BTreeMap::new();
    for (position, entry) in (1..).zip(text.split(',').filter(|entry| !entry.trim().is_empty())) {
        let malformed =
            || format!("a list such as 1=host:port,2=host:port, and entry {position} is not");
        let (id, address) = entry.split_once('=').ok_or_else(malformed)?;
        let id =
            node_id(id).map_err(|expected| format!("a list in which each id is {expected}"))?;
        let address = address.trim().to_ascii_lowercase();
        host_and_port(&address)
            .filter(|(_, port)| *port != 0)
            .ok_or_else(malformed)?;
        if peers.contains_key(&id) {
            return Err(format!(
                "free of duplicates: id {id} appears twice, so give each node its own"
            ));
        }
        if let Some((other, _)) = peers.iter().find(|(_, known)| **known == address) {
            return Err(format!(
                "free of duplicates: nodes {other} and {id} have the same address"
            ));
        }
        peers.insert(id, address);
    }
    Ok(peers)
}

pub(super) fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((bare_host(host)?, port.parse().ok()?))
}

/// A valid host, without the brackets of an IPv6 address.
fn bare_host(host: &str) -> Option<&str> {
    if let Some(rest) = host.strip_prefix('[') {
        let inner = rest.strip_suffix(']')?;
        return inner.parse::<Ipv6Addr>().is_ok().then_some(inner);
    }
    let is_name = host
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    (is_name && (1..=MAX_NAME_BYTES).contains(&host.len())).then_some(host)
}
