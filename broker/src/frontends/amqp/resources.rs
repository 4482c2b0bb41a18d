//! What each AMQP connection is handed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::LoginFrom;
use crate::admin::Readiness;
use crate::session::Sessions;

pub struct AmqpResources {
    pub sessions: Arc<Sessions>,
    pub readiness: Arc<Readiness>,
    pub ack_timeout: Duration,
    pub max_channels: u16,
    pub login_from: LoginFrom,
    /// All connections time their heartbeats from this.
    pub started: Instant,
}
