//! The flags of `postern bench`, and the numbers of connections that follow from them.

use std::time::Duration;

use clap::value_parser;
use postern_protocol::encoding::Encoding;

use super::tally::STAMP_BYTES;
use crate::cli::client::ConnectArgs;

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Number of queues, each with its own publishers and consumers
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) queues: u32,
    /// Number of publishing connections per queue
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) publishers: u32,
    /// Number of consuming connections per queue
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) consumers: u32,
    /// Size of each message body, in bytes (at least 24)
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(STAMP_BYTES as i64..=8 << 20))]
    pub(super) size: u32,
    /// Maximum unconfirmed messages per publisher; also the prefetch count of each consumer
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    pub(super) window: u16,
    /// Total publish rate, in messages per second; by default, as fast as the broker confirms them
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub(super) rate: Option<u32>,
    /// How long to publish, such as 30s or 5m
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    pub(super) duration: Duration,
    /// Publish this many messages, instead of publishing for --duration
    #[arg(long, conflicts_with = "duration")]
    pub(super) messages: Option<u64>,
    /// Use this queue instead of a temporary one. It must have no ready messages, and is not deleted afterwards
    #[arg(long, conflicts_with = "fill")]
    pub(super) queue: Option<String>,
    /// Only publish: send messages to this queue and leave them there
    #[arg(long, value_name = "QUEUE", conflicts_with_all = ["consumers", "consumer_address"])]
    pub(super) fill: Option<String>,
    /// Only consume: empty a queue that one --fill run has filled. Give the same --messages and --publishers as in that run
    #[arg(long, value_name = "QUEUE", requires = "messages")]
    #[arg(conflicts_with_all = ["queue", "fill", "rate", "publisher_address", "fanout", "topic_bindings"])]
    pub(super) drain: Option<String>,
    /// Publish through a fanout exchange, so that every queue receives every message (needs --amqp)
    #[arg(long, requires = "amqp")]
    pub(super) fanout: bool,
    /// Cycle through this many routing keys, to measure a queue declared with x-ordered-by (needs --fanout)
    #[arg(long, value_name = "COUNT", requires = "fanout", value_parser = value_parser!(u64).range(1..))]
    pub(super) keys: Option<u64>,
    /// Publish through a topic exchange with this many bindings, matching each binding in turn (needs --amqp)
    #[arg(long, value_name = "COUNT")]
    #[arg(requires = "amqp", conflicts_with = "fanout")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) topic_bindings: Option<u32>,
    /// Connect the publishers to this node instead of --address. The queue is still declared through --address
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) publisher_address: Option<String>,
    /// Connect the consumers to this node instead of --address
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) consumer_address: Option<String>,
    /// Frame encoding for the native protocol: msgpack or json
    #[arg(long, default_value = "msgpack")]
    #[arg(value_parser = |name: &str| Encoding::parse(name).ok_or("must be msgpack or json"))]
    pub(super) encoding: Encoding,
    /// Use AMQP 0-9-1 instead of the native protocol, with Postern or RabbitMQ at this address (127.0.0.1:5672 if omitted)
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "127.0.0.1:5672")]
    #[arg(conflicts_with = "encoding")]
    pub(super) amqp: Option<String>,
    /// Queue type (x-queue-type) to declare (needs --amqp)
    #[arg(long, default_value = "quorum", value_parser = ["classic", "quorum"], requires = "amqp")]
    pub(super) queue_type: String,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) connect: ConnectArgs,
}

impl BenchArgs {
    pub(super) fn named_queue(&self) -> Option<&str> {
        let name = self.fill.as_ref().or(self.drain.as_ref());
        name.or(self.queue.as_ref()).map(|name| name.trim())
    }

    pub(super) fn publisher_count(&self) -> u32 {
        if self.fanout {
            self.publishers
        } else {
            self.publishers * self.queues
        }
    }

    pub(super) fn consumer_count(&self) -> u32 {
        if self.fill.is_some() {
            0
        } else {
            self.consumers * self.queues
        }
    }
}
