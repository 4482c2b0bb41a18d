//! A node's settings: defaults, then a TOML file, then `POSTERN_<KEY>` variables, then flags.

mod checks;
mod error;
mod file;
mod keys;
mod parse;
mod sources;
#[cfg(test)]
mod tests;
mod texts;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

pub use error::SettingsError;
pub use keys::{Settings, SettingsArgs};
pub(crate) use parse::is_authentic_source;
pub use parse::{Listener, LogFormat, LogLevel};
pub(crate) use sources::{Sources, VARIABLE_PREFIX, variable_name};

pub use crate::session::auth::Secret;

impl Settings {
    /// Reads the file, this process's environment and the flags, and checks the result.
    pub fn load(args: &SettingsArgs) -> Result<Self, SettingsError> {
        Self::from_sources(&Sources::gather(args, std::env::vars_os())?)
    }

    pub(crate) fn from_sources(sources: &Sources) -> Result<Self, SettingsError> {
        let mut settings = Self::parse_each_key(&sources.texts)?;
        checks::check(&settings, sources)?;
        let mut warnings = sources.warnings.clone();
        warnings.extend(checks::unreachable_peer_warning(&settings));
        warnings.extend(checks::idle_key_warnings(&settings, sources));
        settings.warnings = warnings;
        if settings.advertised_host.is_empty() {
            settings.advertised_host = match settings.own_peer_host() {
                Some(host) => host.to_owned(),
                None => settings.native_addr.ip().to_string(),
            };
        }
        Ok(settings)
    }
}

/// Where this machine connects to reach a listener, which may be bound to every interface.
pub(crate) fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}
