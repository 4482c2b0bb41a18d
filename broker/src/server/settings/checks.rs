//! Rules that span several keys.

use std::net::IpAddr;

use super::{Listener, Settings, SettingsError, Sources, variable_name};
use crate::frontends::amqp::LoginFrom;

pub(super) fn check(settings: &Settings, sources: &Sources) -> Result<(), SettingsError> {
    if !settings.peers.is_empty() {
        check_cluster(settings, sources)?;
    }
    check_dependencies(settings, sources)?;
    if settings.proxy_protocol.iter().any(|listener| {
        ![
            Listener::Native,
            Listener::Amqp,
            Listener::Mqtt,
            Listener::Stomp,
        ]
        .contains(listener)
    }) {
        return Err(sources.invalid(
            "proxy_protocol",
            "may list only native, amqp, mqtt and stomp",
        ));
    }
    let key_sources = [
        settings.oauth_issuer.is_some(),
        settings.oauth_jwks_url.is_some(),
        settings.oauth_key_file.is_some(),
    ];
    if settings.oauth_resource_server_id.is_some()
        && key_sources.iter().filter(|is_set| **is_set).count() != 1
    {
        let problem = "needs just one of oauth_issuer, oauth_jwks_url and oauth_key_file";
        return Err(sources.invalid("oauth_resource_server_id", problem));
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

/// A key would have no effect without the one that it needs.
fn check_dependencies(settings: &Settings, sources: &Sources) -> Result<(), SettingsError> {
    let certificate = ("tls_cert_file", settings.tls_cert_file.is_some());
    let key = ("tls_key_file", settings.tls_key_file.is_some());
    let amqp_tls = (
        "tls_cert_file, with amqp not in plain_listeners",
        certificate.1 && !settings.plain_listeners.contains(&Listener::Amqp),
    );
    let client_ca = (
        "amqp_client_ca_file",
        settings.amqp_client_ca_file.is_some(),
    );
    let oauth = (
        "oauth_resource_server_id",
        settings.oauth_resource_server_id.is_some(),
    );
    let outbound_ca = ("outbound_ca_file", settings.outbound_ca_file.is_some());
    let outbound_hosts = ("outbound_hosts", !settings.outbound_hosts.0.is_empty());
    let requires_cert = settings.amqp_requires_client_cert;
    let has_login_from = settings.amqp_cert_login_from != LoginFrom::DistinguishedName;
    let tls_dependencies = [
        (certificate, key),
        (key, certificate),
        (client_ca, amqp_tls),
        (("amqp_requires_client_cert", requires_cert), client_ca),
        (("amqp_cert_login_from", has_login_from), client_ca),
        (outbound_ca, outbound_hosts),
    ];
    let has_claims = !settings.oauth_scope_claims.is_empty();
    let has_aliases = !settings.oauth_scope_aliases.is_empty();
    let has_usernames = !settings.oauth_username_claims.is_empty();
    let oauth_keys = [
        ("oauth_issuer", settings.oauth_issuer.is_some()),
        ("oauth_jwks_url", settings.oauth_jwks_url.is_some()),
        ("oauth_key_file", settings.oauth_key_file.is_some()),
        ("oauth_ca_file", settings.oauth_ca_file.is_some()),
        ("oauth_verifies_audience", !settings.oauth_verifies_audience),
        ("oauth_scope_prefix", settings.oauth_scope_prefix.is_some()),
        ("oauth_scope_claims", has_claims),
        ("oauth_scope_aliases", has_aliases),
        ("oauth_username_claims", has_usernames),
    ];
    match tls_dependencies
        .into_iter()
        .chain(oauth_keys.map(|key| (key, oauth)))
        .find(|((_, is_set), (_, has_needed))| *is_set && !has_needed)
    {
        Some(((key, _), (needed, _))) => Err(sources.invalid(key, format!("needs {needed}"))),
        None => Ok(()),
    }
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

/// Only warnings, since a node that lacks a listener may share its file with others that have it.
pub(super) fn idle_key_warnings(settings: &Settings, sources: &Sources) -> Vec<String> {
    let is_idle = settings.mqtt_addr.is_none() && sources.is_given("mqtt_max_session_expiry");
    Vec::from_iter(
        is_idle.then(|| "mqtt_max_session_expiry has no effect without mqtt_addr".to_owned()),
    )
}
