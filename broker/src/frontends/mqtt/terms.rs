//! What a client and the node have agreed on in CONNECT and CONNACK.

use std::time::Duration;

use postern_protocol::mqtt::{Connect, Sender, Version};

/// How many publishes a client of MQTT 5 may have unacknowledged.
pub const RECEIVE_MAXIMUM: u16 = 1024;
/// In each direction.
pub const TOPIC_ALIAS_MAXIMUM: u16 = 16;
/// For a client that cannot say.
const DEFAULT_WINDOW: u16 = 256;
pub const LARGEST_WINDOW: u16 = 1024;

#[derive(Clone, Copy)]
pub struct Terms {
    pub version: Version,
    pub keep_alive: Duration,
    /// How many deliveries may be unacknowledged.
    pub window: u16,
    pub max_packet_size: usize,
    /// How many topic aliases the client takes.
    pub aliases: u16,
    pub wants_causes: bool,
    /// The session outlasts this connection.
    pub is_lasting: bool,
}

impl Terms {
    /// Until CONNECT has been read.
    pub fn of_version(version: Version) -> Self {
        Self {
            version,
            keep_alive: Duration::ZERO,
            window: DEFAULT_WINDOW,
            max_packet_size: usize::MAX,
            aliases: 0,
            wants_causes: true,
            is_lasting: false,
        }
    }

    pub fn of(connect: &Connect<'_>) -> Self {
        let asked = &connect.properties;
        Self {
            version: connect.version,
            keep_alive: Duration::from_secs(connect.keep_alive.into()),
            window: asked
                .receive_maximum
                .unwrap_or(DEFAULT_WINDOW)
                .min(LARGEST_WINDOW),
            max_packet_size: asked
                .maximum_packet_size
                .map_or(usize::MAX, |size| size as usize),
            aliases: asked
                .topic_alias_maximum
                .unwrap_or(0)
                .min(TOPIC_ALIAS_MAXIMUM),
            wants_causes: asked.wants_problem_information != Some(false),
            is_lasting: expiry_asked_by(connect) > 0,
        }
    }

    pub fn sender<'a>(&self, output: &'a mut Vec<u8>) -> Sender<'a> {
        Sender {
            output,
            version: self.version,
            max_size: self.max_packet_size,
        }
    }
}

/// In seconds.
pub fn expiry_asked_by(connect: &Connect<'_>) -> u32 {
    match connect.version {
        Version::V5 => connect.properties.session_expiry.unwrap_or(0),
        _ if connect.is_clean_start => 0,
        _ => u32::MAX,
    }
}
