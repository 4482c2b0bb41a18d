//! Rules that span several keys.

use std::net::{IpAddr, SocketAddr};

use super::{Layers, Settings, SettingsError, variable_name};

impl Settings {
    /// Every listening address, with its key.
    pub(crate) fn addresses(&self) -> [(&'static str, SocketAddr); 6] {
        [
            ("native_addr", self.native_addr),
            ("amqp_addr", self.amqp_addr),
            ("http_addr", self.http_addr),
            ("management_addr", self.management_addr),
            ("metrics_addr", self.metrics_addr),
            ("peer_addr", self.peer_addr),
        ]
    }
}

pub(super) fn check(settings: &Settings, layers: &Layers) -> Result<(), SettingsError> {
    if !settings.peers.is_empty() {
        check_cluster(settings, layers)?;
    }
    match (&settings.tls_cert_file, &settings.tls_key_file) {
        (Some(_), None) => return Err(layers.invalid("tls_cert_file", "needs tls_key_file")),
        (None, Some(_)) => return Err(layers.invalid("tls_key_file", "needs tls_cert_file")),
        _ => {}
    }
    let addresses = settings.addresses();
    for (index, &(key, address)) in addresses.iter().enumerate() {
        if settings.is_local_mode() && !address.ip().to_canonical().is_loopback() {
            let problem = format!(
                "is {address}, but without admin_password anyone can log in as guest, so Postern listens only \
                 on loopback; set admin_password ({}) or use 127.0.0.1",
                variable_name("admin_password")
            );
            return Err(layers.invalid(key, problem));
        }
        let twin = addresses
            .iter()
            .take(index)
            .find(|(_, other)| *other == address && address.port() != 0);
        if let Some((other, _)) = twin {
            return Err(layers.invalid(
                key,
                format!("is {address}, and so is {other}; give each its own port"),
            ));
        }
    }
    Ok(())
}

fn check_cluster(settings: &Settings, layers: &Layers) -> Result<(), SettingsError> {
    if settings.database_url.is_none() {
        return Err(layers.invalid(
            "peers",
            "needs database_url: set it to the same PostgreSQL on every node",
        ));
    }
    if settings.cluster_secret.is_none() {
        return Err(layers.invalid(
            "peers",
            "needs cluster_secret: set it to the same long random text on every node",
        ));
    }
    if !settings.peers.contains_key(&settings.node_id) {
        let ids = settings
            .peers
            .keys()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let problem = format!(
            "is {}, which is not in peers; set it to one of {ids}",
            settings.node_id
        );
        return Err(layers.invalid("node_id", problem));
    }
    Ok(())
}

/// Only a warning, since a proxy or a hosts file can make this work.
pub(super) fn unreachable_peer_warning(settings: &Settings) -> Option<String> {
    let host = settings.own_peer_host()?;
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    (settings.peer_addr.ip().is_loopback() && !is_local).then(|| {
        format!(
            "peers lists this node at {host}, but peer_addr is {}, which other machines cannot reach",
            settings.peer_addr
        )
    })
}
