//! What all the clients of a node share.

use std::sync::Arc;

use postern_cluster::Cluster;
use postern_memory::Memory;
use postern_protocol::MessageLimits;
use postern_protocol::receipt::ReceiptKey;
use postern_seams::{Clock, Random};
use postern_store::{CancellationStore, ScheduleStore};

use super::attachments::QueueAccess;
use super::audit::AuditTrail;
use super::auth::Authenticator;
use super::connections::{Connections, Seats};
use super::first_uses::FirstUses;
use super::outbound::OutboundHosts;
use super::pipeline::OutboxResources;
use super::poller::Poller;
use crate::engine::{Feeds, Metrics};

/// A protocol holds this only to let clients log in and enter a vhost.
pub struct Sessions {
    pub cluster: Cluster,
    pub authenticator: Arc<Authenticator>,
    pub audit: Arc<AuditTrail>,
    pub connections: Arc<Connections>,
    pub seats: Arc<Seats>,
    pub queues: QueueAccess,
    pub first_uses: FirstUses,
    pub publishing: Arc<OutboxResources>,
    pub poller: Arc<Poller>,
    pub feeds: Arc<Feeds>,
    pub outbound_hosts: Arc<OutboundHosts>,
    pub schedules: Arc<dyn ScheduleStore>,
    pub cancellations: Arc<dyn CancellationStore>,
    pub receipt_key: ReceiptKey,
    pub memory: Arc<Memory>,
    pub metrics: Arc<Metrics>,
    pub message_limits: MessageLimits,
    pub clock: Clock,
    pub random: Random,
}
