//! What each MQTT connection is handed.

use std::sync::Arc;
use std::time::Duration;

use super::sessions::MqttSessions;

pub struct MqttResources {
    pub all: Arc<MqttSessions>,
    pub ack_timeout: Duration,
    pub max_session_expiry: Option<Duration>,
}

impl MqttResources {
    /// In whole seconds, as a client is told.
    pub(super) fn granted_expiry(&self, asked_seconds: u32) -> Duration {
        let most = self
            .max_session_expiry
            .map_or(u64::MAX, |most| most.as_secs());
        Duration::from_secs(most.min(asked_seconds.into()))
    }

    /// A packet of this size has a body or properties that are too large.
    pub(super) fn max_packet_size(&self) -> usize {
        let limits = self.all.sessions.message_limits;
        limits.body_bytes + limits.header_bytes
    }
}
