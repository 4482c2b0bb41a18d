//! A connection as operators see it.

use std::net::SocketAddr;
use std::time::Duration;

use postern_protocol::{Table, Timestamp};
use postern_queue::{Activation, Seq};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct ConnectionReport {
    pub number: u64,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub opened_at: Timestamp,
    pub is_closing: bool,
    pub is_encrypted: bool,
    pub client: ClientReport,
}

/// What only its protocol knows.
#[derive(Serialize, Deserialize)]
pub struct ClientReport {
    pub protocol: String,
    pub user: String,
    pub vhost: String,
    /// What the client says of itself.
    pub properties: Table,
    /// What it has agreed to, by the names of RabbitMQ's API.
    pub terms: Table,
    pub channels: Vec<ChannelReport>,
}

#[derive(Serialize, Deserialize)]
pub struct ChannelReport {
    pub number: u16,
    pub confirms: bool,
    pub is_transactional: bool,
    pub unacked: usize,
    pub unconfirmed: usize,
    /// For each later consumer, and for all together. 0 for no limit.
    pub prefetch: u32,
    pub shared_prefetch: u32,
    pub consumers: Vec<ConsumerReport>,
    /// Those that it holds of the messages that were sought, each with its consumer's tag unless it was fetched.
    pub held: Vec<(Seq, Option<String>)>,
}

/// A consumer as operators see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ConsumerReport {
    pub tag: String,
    pub queue: String,
    /// 0 for no limit.
    pub prefetch: u32,
    pub unacked: usize,
    pub ack_timeout: Option<Duration>,
    pub exclusive: bool,
    pub arguments: Table,
    /// When it last became its queue's single active consumer.
    pub activated: Option<Activation>,
}

impl ConnectionReport {
    pub fn name(&self) -> String {
        format!("{} -> {}", self.peer, self.local)
    }

    pub fn consumes(&self, vhost: &str, queue: &str) -> bool {
        let mut consumers = self
            .client
            .channels
            .iter()
            .flat_map(|channel| &channel.consumers);
        self.client.vhost == vhost && consumers.any(|consumer| consumer.queue == queue)
    }
}
