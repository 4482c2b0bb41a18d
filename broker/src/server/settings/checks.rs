//! Rules that span several keys.

use std::net::IpAddr;

use super::{Settings, SettingsError, Sources, variable_name};

pub(super) fn check(settings: &Settings, sources: &Sources) -> Result<(), SettingsError> {
    if !settings.peers.is_empty() {
        check_cluster(settings, sources)?;
    }
    match (&settings.tls_cert_file, &settings.tls_key_file) {
        (Some(_), None) => return Err(sources.invalid("tls_cert_file", "needs tls_key_file")),
        (None, Some(_)) => return Err(sources.invalid("tls_key_file", "needs tls_cert_file")),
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
            return Err(sources.invalid(key, problem));
        }
        let mut earlier = addresses[..index].iter();
        if let Some((other, _)) =
            earlier.find(|(_, other)| *other == address && address.port() != 0)
        {
            let problem = format!("is {address}, and so is {other}; give each its own port");
            return Err(sources.invalid(key, problem));
        }
    }
    Ok(())
}

fn check_cluster(settings: &Settings, sources: &Sources) -> Result<(), SettingsError> {
    if settings.database_url.is_none() {
        let problem = "needs database_url: set it to the same PostgreSQL on every node";
        return Err(sources.invalid("peers", problem));
    }
    if settings.cluster_secret.is_none() {
        let problem = "needs cluster_secret: set it to the same long random text on every node";
        return Err(sources.invalid("peers", problem));
    }
    let id = settings.node_id;
    if !settings.peers.contains_key(&id) {
        let ids: Vec<_> = settings.peers.keys().map(u64::to_string).collect();
        let ids = ids.join(", ");
        let problem = format!("is {id}, which is not in peers; set it to one of {ids}");
        return Err(sources.invalid("node_id", problem));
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
