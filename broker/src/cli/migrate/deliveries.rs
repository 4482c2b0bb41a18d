//! Reads one queue's messages from the source, in order, and acknowledges them when it is told to.

use std::time::Duration;

use bytes::{Buf, Bytes};
use postern_protocol::amqp::frame::{ContentHeader, Kind};
use postern_protocol::amqp::{FieldTable, Method, Properties, encode_table};
use postern_protocol::{LARGEST_BODY_BYTES, STREAM_OFFSET, Table, Value, table};
use tokio::time::{Instant, timeout};

use super::plan::SourceQueue;
use crate::cli::CliError;
use crate::cli::amqp::{AmqpClient, method_of, peek};
use crate::frontends::management::ImportedMessage;

/// The source sends the next batch while this one is stored.
pub const BATCH_MESSAGES: u16 = 1000;
/// A queue that sends nothing for this long has nothing for this consumer.
pub const QUIET_TIME: Duration = Duration::from_secs(2);
/// Between two messages of a stream's last chunk.
const CHUNK_PAUSE: Duration = Duration::from_millis(100);
const TAG: &str = "postern migrate";
/// A quorum queue adds it to a delivery, and a queue here adds its own.
const DELIVERY_COUNT: &str = "x-delivery-count";
/// No heartbeats are agreed, since a commit may take long. So this finds a source that has vanished.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

pub struct Delivered {
    pub tag: u64,
    pub message: ImportedMessage,
}

pub enum Event {
    Delivered(Delivered),
    /// The answer to [`Deliveries::ask_count`].
    Counted(Counts),
    /// A `basic.get` found nothing, or the consumer has been cancelled.
    Ended,
}

#[derive(Clone, Copy)]
pub struct Counts {
    pub ready: u64,
    pub consumers: u64,
}

pub struct Deliveries<'a> {
    client: AmqpClient,
    queue: &'a SourceQueue,
    /// With its body so far, and the size that the body will have.
    arriving: Option<(Delivered, Vec<u8>, Option<usize>)>,
}

impl<'a> Deliveries<'a> {
    pub fn new(client: AmqpClient, queue: &'a SourceQueue) -> Self {
        Self {
            client,
            queue,
            arriving: None,
        }
    }

    /// Its connection can serve another queue, once all that was asked for has come.
    pub fn into_client(self) -> AmqpClient {
        self.client
    }

    pub fn ask_count(&mut self) {
        self.client.sender().method(Method::QueueDeclare {
            queue: &self.queue.name,
            passive: true,
            durable: false,
            exclusive: false,
            auto_delete: false,
            no_wait: false,
            arguments: FieldTable::default(),
        });
    }

    /// For use while no delivery is expected. All that was sent before has then been carried out.
    pub async fn count(&mut self) -> Result<Counts, CliError> {
        self.ask_count();
        match self.next().await? {
            Event::Counted(counts) => Ok(counts),
            _ => Err(CliError::NotAmqp),
        }
    }

    /// `start` is where a stream is read from.
    pub fn subscribe(&mut self, start: Option<Value>) {
        let arguments = encode_table(
            &start
                .map(|start| table([(STREAM_OFFSET, start)]))
                .unwrap_or_default(),
        );
        let mut sender = self.client.sender();
        sender.method(Method::BasicQos {
            prefetch_size: 0,
            prefetch_count: 2 * BATCH_MESSAGES,
            global: false,
        });
        sender.method(Method::BasicConsume {
            queue: &self.queue.name,
            consumer_tag: TAG,
            no_local: false,
            no_ack: false,
            exclusive: false,
            no_wait: false,
            arguments: FieldTable(&arguments),
        });
    }

    pub fn cancel(&mut self) {
        self.client.sender().method(Method::BasicCancel {
            consumer_tag: TAG,
            no_wait: false,
        });
    }

    pub fn get(&mut self) {
        self.client.sender().method(Method::BasicGet {
            queue: &self.queue.name,
            no_ack: false,
        });
    }

    pub fn acknowledge(&mut self, delivery_tag: u64, multiple: bool) {
        self.client.sender().method(Method::BasicAck {
            delivery_tag,
            multiple,
        });
    }

    /// Of a stream's newest message, if it has any. AMQP has no way to ask for it but to read the last chunk.
    pub async fn last_offset(&mut self) -> Result<Option<u64>, CliError> {
        self.subscribe(Some("last".into()));
        let (mut last, started) = (None, Instant::now());
        while let Some(Event::Delivered(delivered)) = self
            .next_within(last.map_or(QUIET_TIME, |_| CHUNK_PAUSE))
            .await?
        {
            last = delivered.message.offset;
            self.acknowledge(delivered.tag, true);
            if started.elapsed() > QUIET_TIME {
                break;
            }
        }
        self.cancel();
        while let Event::Delivered(delivered) = self.next().await? {
            last = delivered.message.offset;
        }
        Ok(last)
    }

    pub async fn next_within(&mut self, patience: Duration) -> Result<Option<Event>, CliError> {
        timeout(patience, self.next()).await.ok().transpose()
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Event, CliError> {
        loop {
            if let Some(event) = self.take_input()? {
                return Ok(event);
            }
            let silent = |_| CliError::Disconnected(std::io::ErrorKind::TimedOut.into());
            timeout(SILENCE_LIMIT, self.client.transfer())
                .await
                .map_err(silent)??;
        }
    }

    fn take_input(&mut self) -> Result<Option<Event>, CliError> {
        let mut event = None;
        while event.is_none()
            && let Some(frame) = peek(&self.client.input)?
        {
            match (method_of(frame)?, frame.kind, &mut self.arriving) {
                (
                    Some(
                        Method::BasicDeliver {
                            delivery_tag: tag,
                            redelivered,
                            exchange,
                            routing_key,
                            ..
                        }
                        | Method::BasicGetOk {
                            delivery_tag: tag,
                            redelivered,
                            exchange,
                            routing_key,
                            ..
                        },
                    ),
                    ..,
                ) => {
                    let (exchange, routing_key) = (exchange.to_owned(), routing_key.to_owned());
                    let message = ImportedMessage {
                        exchange,
                        routing_key,
                        properties: Bytes::new(),
                        body: Bytes::new(),
                        redelivered,
                        offset: None,
                    };
                    self.arriving = Some((Delivered { tag, message }, Vec::new(), None));
                }
                (
                    Some(Method::QueueDeclareOk {
                        messages,
                        consumers,
                        ..
                    }),
                    ..,
                ) => {
                    event = Some(Event::Counted(Counts {
                        ready: messages.into(),
                        consumers: consumers.into(),
                    }));
                }
                (Some(Method::BasicGetEmpty | Method::BasicCancelOk { .. }), ..) => {
                    event = Some(Event::Ended)
                }
                (Some(Method::BasicCancel { .. }), ..) => {
                    return Err(CliError::Cancelled(
                        "the queue was deleted, or has lost its leader".into(),
                    ));
                }
                (None, Kind::Header, Some((delivered, _, size))) => {
                    *size = Some(read_header(
                        frame.payload,
                        self.queue,
                        &mut delivered.message,
                    )?)
                }
                (None, Kind::Body, Some((_, body, _))) => body.extend_from_slice(frame.payload),
                _ => {}
            }
            self.client.input.advance(frame.size());
            if let Some((mut delivered, body, _)) = self
                .arriving
                .take_if(|(_, body, size)| size.is_some_and(|size| body.len() >= size))
            {
                delivered.message.body = body.into();
                event = Some(Event::Delivered(delivered));
            }
        }
        Ok(event)
    }
}

/// Leaves out the header that the queue has added to this delivery. Returns the size of the body.
fn read_header(
    payload: &[u8],
    queue: &SourceQueue,
    message: &mut ImportedMessage,
) -> Result<usize, CliError> {
    let header = ContentHeader::parse(payload).map_err(|_| CliError::NotAmqp)?;
    if header.body_size > LARGEST_BODY_BYTES as u64 {
        return Err(CliError::Check(format!(
            "a message has {} bytes, and Postern takes at most {LARGEST_BODY_BYTES}",
            header.body_size
        )));
    }
    let mut properties = Properties::parse(header.properties).map_err(|_| CliError::NotAmqp)?;
    let headers = properties.headers.unwrap_or_default();
    let added = match queue.kind.as_str() {
        "stream" => Some(STREAM_OFFSET),
        "quorum" => Some(DELIVERY_COUNT),
        _ => None,
    };
    let entry = headers
        .entries()
        .into_iter()
        .flatten()
        .find(|entry| added.is_some_and(|name| entry.key == name.as_bytes()));
    message.properties = match entry.zip(added) {
        Some((entry, name)) => {
            message.offset = entry
                .value()
                .as_whole_number()
                .and_then(|offset| offset.try_into().ok())
                .filter(|_| queue.is_stream());
            let others = headers.edited(&Table::new(), &[name]);
            properties.headers = Some(FieldTable(&others)).filter(|others| !others.0.is_empty());
            properties.encode().into()
        }
        None => Bytes::copy_from_slice(header.properties),
    };
    Ok(header.body_size as usize)
}
