//! The management API: RabbitMQ's routes and shapes, and Postern's own beside them.

mod answer;
mod audit;
mod bindings;
mod caller;
mod conditions;
mod connections;
mod cookie;
mod definitions;
mod deletions;
mod exchanges;
mod features;
mod grants;
mod health;
mod input;
mod keys;
mod limits;
mod listing;
mod login;
mod masking;
mod members;
mod messages;
mod moves;
mod operator;
mod outbox;
mod overview;
mod parameters;
mod permissions;
mod policies;
mod queues;
mod schedules;
mod shovels;
mod topic_permissions;
mod users;
mod vhosts;
mod webhooks;

use std::sync::Arc;

use actix_web::web;
use answer::ErrorBody;
pub use cookie::LoginSecrets;
pub use definitions::{MAX_DEFINITIONS_BYTES, import_at_start};
pub use health::CertificateExpiry;
pub use members::ClusterLimits;
pub use messages::{ImportReport, ImportedMessage};
pub use operator::OperatorFile;

use crate::admin::{AuditTrail, ClusterStats, MessageTools, Readiness};
use crate::frontends::web::{Gate, Route, Site, schema_of};
use crate::session::Sessions;

const SITE: Site = Site {
    title: "Postern management",
    document_path: "/api/openapi.json",
    routes,
    explain_missing: features::explain_missing,
    error_body: |error| serde_json::json!(ErrorBody::from(error)),
    error_schema: schema_of::<ErrorBody>,
    is_like_rabbitmq: true,
};

/// What the management API is handed. Each handler takes the parts that it uses as arguments.
#[derive(Clone)]
pub struct ManagementResources {
    pub gate: Arc<Gate>,
    pub sessions: Arc<Sessions>,
    pub tools: Arc<MessageTools>,
    pub audit: Arc<AuditTrail>,
    pub readiness: Arc<Readiness>,
    pub stats: Arc<ClusterStats>,
    pub limits: Arc<ClusterLimits>,
}

impl ManagementResources {
    pub fn mount(
        &self,
        secrets: &Arc<LoginSecrets>,
        expiry: &Arc<CertificateExpiry>,
        config: &mut web::ServiceConfig,
    ) {
        config
            .app_data(self.sessions.clone())
            .app_data(self.tools.clone())
            .app_data(self.audit.clone())
            .app_data(self.readiness.clone())
            .app_data(self.stats.clone())
            .app_data(secrets.clone())
            .app_data(expiry.clone())
            .app_data(self.limits.clone())
            .configure(crate::frontends::console::routes);
        SITE.mount(&self.gate, config);
    }
}

fn routes() -> Vec<Route> {
    let resources = [
        login::routes,
        overview::routes,
        health::routes,
        members::routes,
        vhosts::routes,
        users::routes,
        permissions::routes,
        topic_permissions::routes,
        limits::routes,
        features::routes,
        keys::routes,
        grants::routes,
        masking::routes,
        audit::routes,
        policies::routes,
        queues::routes,
        exchanges::routes,
        deletions::routes,
        bindings::routes,
        connections::routes,
        messages::routes,
        moves::routes,
        schedules::routes,
        outbox::routes,
        webhooks::routes,
        shovels::routes,
        parameters::routes,
        definitions::routes,
    ];
    resources.into_iter().flat_map(|routes| routes()).collect()
}
