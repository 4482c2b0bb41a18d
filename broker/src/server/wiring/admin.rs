//! Builds the operators' tools.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use postern_store::ReceiptLifetime;
use tokio::time::Instant;

use super::base::Base;
use super::engine::EngineParts;
use crate::admin::{
    AuditTrail, ClusterStats, History, MessageTools, MoveRunner, Readiness, SqlRequests,
    forget_old_audit_records,
};
use crate::engine::KnownMasks;
use crate::server::settings::Settings;
use crate::session::Sessions;

pub struct AdminParts {
    pub tools: Arc<MessageTools>,
    pub audit: Arc<AuditTrail>,
    pub readiness: Arc<Readiness>,
    pub stats: Arc<ClusterStats>,
}

impl AdminParts {
    pub fn new(
        settings: &Settings,
        base: &Base,
        engine: &EngineParts,
        sessions: &Sessions,
    ) -> Self {
        let addresses = settings.addresses();
        let listeners = addresses
            .into_iter()
            .map(|(key, address)| (key.to_owned(), address));
        Self {
            tools: Arc::new(MessageTools {
                cluster: base.cluster.clone(),
                queues: sessions.queues.clone(),
                exchanges: engine.exchanges.clone(),
                store: base.store.queues.clone(),
                outbox: base.store.outbox.clone(),
                numbers: engine.numbers.clone(),
                masks: KnownMasks::new(&base.cluster),
                metrics: base.metrics.clone(),
            }),
            audit: sessions.audit.clone(),
            readiness: Arc::new(Readiness {
                cluster: base.cluster.clone(),
                database: base.store.health.clone(),
                queues: engine.queues.clone(),
                connections: sessions.connections.clone(),
                max_connections: settings.max_connections,
                stopping: base.stopping.clone(),
            }),
            stats: Arc::new(ClusterStats {
                cluster: base.cluster.clone(),
                links: engine.links.clone(),
                history: History::new(engine.queues.clone(), base.clock.clone()),
                connections: sessions.connections.clone(),
                database: base.store.health.clone(),
                seats: sessions.seats.clone(),
                unroutable: base.metrics.unroutable.clone(),
                webhook_calls: Arc::default(),
                started: Instant::now(),
                listeners: listeners.collect(),
            }),
        }
    }

    pub fn run(self, settings: &Settings, base: &Base) -> impl Future<Output = ()> + use<> {
        let sql_requests = SqlRequests {
            cluster: base.cluster.clone(),
            queues: self.tools.queues.clone(),
            receipts: base.store.receipts.clone(),
            cancellations: base.store.cancellations.clone(),
            lifetime: ReceiptLifetime(settings.receipt_lifetime),
        };
        let moves = MoveRunner {
            cluster: base.cluster.clone(),
            tools: self.tools,
            audit: self.audit.clone(),
            clock: base.clock.clone(),
        };
        let retention = settings.audit_retention;
        async move {
            let cleaning = retention
                .map(|time| forget_old_audit_records(&self.stats.cluster, &self.audit, time));
            tokio::join!(
                moves.run(),
                sql_requests.run(),
                self.stats.sample_for_ever(),
                OptionFuture::from(cleaning)
            );
        }
    }
}
