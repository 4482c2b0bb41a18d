//! A node's settings: defaults, then a TOML file, then `POSTERN_<KEY>` variables, then flags.

mod checks;
mod error;
mod file;
mod keys;
mod layers;
mod parse;

#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use postern_catalog::Quota;
use postern_protocol::MessageLimits;

pub use crate::session::auth::Secret;
pub use error::SettingsError;
pub use keys::{Settings, SettingsArgs};
pub(crate) use layers::{Layers, VARIABLE_PREFIX, variable_name};
pub use parse::{Listener, LogFormat, LogLevel};

impl Settings {
    /// Reads the file, this process's environment and the flags, and checks the result.
    pub fn load(args: &SettingsArgs) -> Result<Self, SettingsError> {
        Self::from_layers(&Layers::gather(args, std::env::vars_os())?)
    }

    pub(crate) fn from_layers(layers: &Layers) -> Result<Self, SettingsError> {
        let mut settings = Self::parse_each_key(layers)?;
        checks::check(&settings, layers)?;
        settings
            .warnings
            .extend(checks::unreachable_peer_warning(&settings));
        if settings.advertised_host.is_empty() {
            settings.advertised_host = match settings.own_peer_host() {
                Some(host) => host.to_owned(),
                None => settings.native_addr.ip().to_string(),
            };
        }
        Ok(settings)
    }

    /// With no administrator's password, `guest`/`guest` logs in and only loopback is served.
    pub fn is_local_mode(&self) -> bool {
        self.admin_password.is_none()
    }

    pub(crate) fn message_limits(&self) -> MessageLimits {
        MessageLimits {
            body_bytes: self.max_message_size,
            header_bytes: self.max_header_size,
            header_depth: self.max_header_depth,
        }
    }

    pub(crate) fn quota(&self) -> Quota {
        Quota {
            queues: self.max_queues,
            bindings: self.max_bindings,
        }
    }

    fn own_peer_host(&self) -> Option<&str> {
        let (host, _port) = parse::host_and_port(self.peers.get(&self.node_id)?)?;
        Some(host)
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
