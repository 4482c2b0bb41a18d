//! The flags of `postern bench`, and the numbers of connections that follow from them.

use std::time::Duration;

use clap::value_parser;
use postern_protocol::encoding::Encoding;

use super::tally::STAMP_BYTES;
use crate::cli::client::ConnectArgs;

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Queues, each with publishers and consumers of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) queues: u32,
    /// Connections that publish
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) publishers: u32,
    /// Connections that consume
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    pub(super) consumers: u32,
    /// Bytes in each body
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(STAMP_BYTES as i64..=8 << 20))]
    pub(super) size: u32,
    /// Unconfirmed messages per publisher, and the prefetch of each consumer
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    pub(super) window: u16,
    /// Messages a second over all publishers; without it, as fast as they are confirmed
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub(super) rate: Option<u32>,
    /// How long to publish
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    pub(super) duration: Duration,
    /// Publish this many messages, however long that takes
    #[arg(long, conflicts_with = "duration")]
    pub(super) messages: Option<u64>,
    /// Use this queue, which must have no ready messages, and keep it; without it, a temporary one
    #[arg(long, conflicts_with = "fill")]
    pub(super) queue: Option<String>,
    /// Only publish, to this queue, and leave the messages there
    #[arg(long, value_name = "QUEUE", conflicts_with_all = ["consumers", "consumer_address"])]
    pub(super) fill: Option<String>,
    /// Only consume: take from this queue the --messages that one --fill has left
    #[arg(long, value_name = "QUEUE", requires = "messages")]
    #[arg(conflicts_with_all = ["queue", "fill", "rate", "publisher_address", "fanout", "topic_bindings"])]
    pub(super) drain: Option<String>,
    /// Publish through a fanout exchange, so that the queues share their publishers
    #[arg(long, requires = "amqp")]
    pub(super) fanout: bool,
    /// Give the messages this many routing keys in turn, for a queue with x-ordered-by
    #[arg(long, value_name = "COUNT", requires = "fanout", value_parser = value_parser!(u64).range(1..))]
    pub(super) keys: Option<u64>,
    /// Publish through a topic exchange with this many bindings, using each in turn
    #[arg(long, value_name = "COUNT")]
    #[arg(requires = "amqp", conflicts_with = "fanout")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) topic_bindings: Option<u32>,
    /// The node that the publishers connect to, if it is not --address, which declares the queue
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) publisher_address: Option<String>,
    /// The node that the consumers connect to, if it is not --address
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) consumer_address: Option<String>,
    /// The encoding of the frames: msgpack or json
    #[arg(long, default_value = "msgpack")]
    #[arg(value_parser = |name: &str| Encoding::parse(name).ok_or("must be msgpack or json"))]
    pub(super) encoding: Encoding,
    /// Speak AMQP 0-9-1 to Postern or RabbitMQ at this address, in place of --address
    #[arg(long, value_name = "HOST:PORT", num_args = 0..=1, default_missing_value = "127.0.0.1:5672")]
    #[arg(conflicts_with = "encoding")]
    pub(super) amqp: Option<String>,
    /// The x-queue-type to declare over AMQP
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
