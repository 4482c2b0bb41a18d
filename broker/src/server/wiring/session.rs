//! Builds what the sessions of all protocols share.

use std::sync::Arc;

use super::base::Base;
use super::engine::EngineParts;
use crate::server::settings::Settings;
use crate::session::auth::{Authenticator, TokenVerifier};
use crate::session::{
    AuditTrail, Connections, FirstUses, MessageReader, OutboxResources, Poller, QueueAccess, Seats,
    Sessions,
};

pub fn sessions(
    settings: &Settings,
    base: &Base,
    engine: &EngineParts,
    tokens: Option<TokenVerifier>,
) -> Arc<Sessions> {
    let cluster = || base.cluster.clone();
    let queues = QueueAccess {
        owners: engine.owners.clone(),
        memory: base.memory.clone(),
    };
    let reader = MessageReader {
        store: base.store.queues.messages.clone(),
        retries: engine.retries.clone(),
        outgoing: base.memory.outgoing.clone(),
    };
    let poller = Poller {
        cluster: cluster(),
        queues: queues.clone(),
        reader: Arc::new(reader),
        store: base.store.queues.browser.clone(),
        dropped_broadcasts: base.metrics.dropped_broadcasts.clone(),
        default_visibility: settings.http_ack_timeout,
        stopping: base.stopping.clone(),
    };
    let publishing = OutboxResources {
        exchanges: engine.exchanges.clone(),
        replies: engine.replies.clone(),
        store: base.store.queues.handoffs.clone(),
        unroutable: base.metrics.unroutable.clone(),
    };
    let guesses = settings.max_wrong_passwords;
    let authenticator = Authenticator::new(cluster(), settings.is_local_mode(), guesses, tokens);
    let connections = Connections::new(base.cluster.node(), engine.numbers.clone());
    Arc::new(Sessions {
        cluster: cluster(),
        authenticator: Arc::new(authenticator),
        audit: Arc::new(AuditTrail {
            store: base.store.audit.clone(),
            clock: base.clock.clone(),
        }),
        connections: Arc::new(connections),
        seats: Arc::new(Seats::new(cluster(), engine.links.clone())),
        queues,
        publishing: Arc::new(publishing),
        poller: Arc::new(poller),
        feeds: engine.feeds.clone(),
        outbound_hosts: Arc::new(settings.outbound_hosts.clone()),
        schedules: base.store.schedules.clone(),
        first_uses: FirstUses::default(),
        cancellations: base.store.cancellations.clone(),
        receipt_key: base.store.receipts.receipt_key(),
        memory: base.memory.clone(),
        metrics: base.metrics.clone(),
        message_limits: settings.message_limits(),
        clock: base.clock.clone(),
        random: base.random.clone(),
    })
}
