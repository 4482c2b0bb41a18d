//! The benchmark over the native protocol.

use base64::prelude::{BASE64_STANDARD, Engine};
use postern_protocol::encoding::{Binary, Encoding};
use postern_protocol::native::{Verb, frame};

use super::connection::{Connection, Event};
use super::tally::STAMP_BYTES;
use super::{BenchArgs, Topology};
use crate::cli::CliError;
use crate::cli::client::{Client, Received, was_routed};

pub struct Native {
    client: Client,
    is_json: bool,
    is_consuming: bool,
}

impl Connection for Native {
    async fn open(args: &BenchArgs, address: Option<&str>) -> Result<Self, CliError> {
        let mut connect = args.connect.clone();
        connect.address = address.map_or(connect.address, str::to_owned);
        let client = Client::open(&connect, args.encoding, frame::LARGEST_MAX_SIZE).await?;
        Ok(Self {
            client,
            is_json: args.encoding == Encoding::Json,
            is_consuming: false,
        })
    }

    async fn declare(mut self, _: &BenchArgs, queue: &str) -> Result<(), CliError> {
        self.client.declare_if_missing(queue).await
    }

    async fn delete(mut self, topology: &Topology) -> Result<(), CliError> {
        for queue in &topology.queues {
            self.client
                .call(Verb::QueueDelete, &[("queueName", queue)])
                .await?;
        }
        Ok(())
    }

    async fn consume(&mut self, queue: &str, prefetch: u16) -> Result<(), CliError> {
        self.is_consuming = true;
        self.client.consume(queue, prefetch).await.map(drop)
    }

    fn publish(&mut self, exchange: &str, routing_key: &str, number: u64, body: &[u8]) {
        self.client.writer.send(Verb::Publish, number, |payload| {
            payload
                .field("exchangeName", exchange)
                .field("routingKey", routing_key)
                .field("message", Binary(body));
            if self.is_json {
                payload.field("bodyEncoding", "base64");
            }
        });
    }

    async fn transfer(&mut self) -> Result<(), CliError> {
        self.client.transfer().await
    }

    fn take_events(
        &mut self,
        mut note: impl FnMut(Event<'_>) -> Result<(), CliError>,
    ) -> Result<(), CliError> {
        while let Some(received) = self.client.reader.next()? {
            match received {
                Received::Response { id, result } => {
                    let answer = result?;
                    if self.is_consuming {
                        note(Event::Acknowledged(1))?;
                    } else if was_routed(answer) {
                        note(Event::Confirmed(id..=id))?;
                    } else {
                        return Err(CliError::Check("the queue is gone".into()));
                    }
                }
                Received::Delivery { tag, body } => {
                    let decoded = self.is_json.then(|| decode_stamp(body)).flatten();
                    note(Event::Delivered(decoded.as_deref().unwrap_or(body)))?;
                    self.client.writer.ack(tag);
                }
            }
        }
        Ok(())
    }
}

/// From a base64 string in its quotes.
fn decode_stamp(quoted: &[u8]) -> Option<Vec<u8>> {
    let stamp = quoted.get(1..=STAMP_BYTES / 3 * 4)?;
    BASE64_STANDARD.decode(stamp).ok()
}
