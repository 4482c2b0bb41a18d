//! Builds what calls the webhooks.

use std::sync::Arc;

use rustls::ClientConfig;
use tokio::sync::watch;

use super::admin::AdminParts;
use super::base::Base;
use crate::frontends::webhooks::{PusherResources, Webhooks};
use crate::server::settings::Settings;
use crate::server::tls::{self, TlsError};
use crate::session::Sessions;

/// A node that may call no host does not read the system's authorities.
pub fn tls_config(settings: &Settings) -> Result<ClientConfig, TlsError> {
    tls::client_config(match settings.outbound_hosts.0.is_empty() {
        true => Vec::new(),
        false => tls::authorities(settings.outbound_ca_file.as_deref())?,
    })
}

pub fn webhooks(
    base: &Base,
    sessions: &Arc<Sessions>,
    admin: &AdminParts,
    tls: ClientConfig,
) -> Arc<Webhooks> {
    let records = admin.stats.webhook_calls.clone();
    Arc::new(Webhooks {
        resources: Arc::new(PusherResources::new(sessions.clone(), records, tls)),
        arbiters: base.arbiters.clone(),
        stopping: base.stopping.clone(),
        running: watch::Sender::new(()),
    })
}
