//! Writes the response to a command.

use super::{Binding, Connect, Failure, Tag, VERSION, frame};
use crate::encoding::{Encoding, ObjectWriter, Text};
use crate::{ExchangeKind, MessageId, QueueOptions, Table};

/// The payload of a successful response.
pub enum Answer<'a> {
    Connected {
        connection: u64,
        settings: &'a Connect,
    },
    Authenticated {
        connection: u64,
        username: &'a str,
        other_nodes: &'a [String],
    },
    Queue {
        id: u64,
        name: &'a str,
        options: &'a QueueOptions,
    },
    QueueDeleted {
        queue: &'a str,
    },
    Exchange {
        id: u64,
        name: &'a str,
        kind: ExchangeKind,
        durable: bool,
    },
    ExchangeDeleted {
        exchange: &'a str,
        deleted: bool,
    },
    Bound {
        id: u64,
        binding: &'a Binding,
    },
    Unbound {
        binding: &'a Binding,
        removed: bool,
    },
    Published {
        exchange: &'a str,
        routed_queues: u32,
        is_duplicate: bool,
        /// Of a delayed message, which can be cancelled by it.
        delayed_id: Option<MessageId>,
    },
    Consuming {
        tag: Tag,
        queue: &'a str,
        prefetch: u32,
    },
    Acked {
        tag: Tag,
    },
    Nacked {
        tag: Tag,
        queue: &'a str,
        rejection: Rejection<'a>,
    },
    Cancelled {
        tag: Tag,
        queue: &'a str,
    },
    Heartbeat,
    Fields(&'a Table),
}

/// What a NACK did with its message.
#[derive(Clone, Copy)]
pub enum Rejection<'a> {
    Discarded,
    Requeued,
    MovedTo(&'a str),
    /// To a dead-letter exchange, or kept as dead.
    DeadLettered,
}

pub fn write_response(
    out: &mut Vec<u8>,
    encoding: Encoding,
    request_id: &str,
    result: Result<Answer<'_>, Failure>,
) {
    frame::write(out, encoding, "RESPONSE", |envelope| {
        envelope
            .field("requestId", request_id)
            .field("success", result.is_ok());
        match result {
            Ok(answer) => envelope.object("payload", |payload| answer.write(payload)),
            Err(failure) => envelope.object("error", |error| failure.write(error)),
        };
    });
}

impl Answer<'_> {
    fn write(self, payload: &mut ObjectWriter<'_>) {
        match self {
            Self::Connected {
                connection,
                settings,
            } => payload
                .field("connectionId", Text(format_args!("{connection:x}")))
                .field("clientName", &settings.client_name)
                .field("protocolVersion", VERSION)
                .field("vhost", &settings.vhost)
                .field("maxFrameSize", settings.frames.max_size as u64)
                .field(
                    "heartbeat",
                    settings.heartbeat.unwrap_or_default().as_secs(),
                )
                .field("encoding", settings.frames.encoding.name()),
            Self::Authenticated {
                connection,
                username,
                other_nodes,
            } => payload
                .field("authenticated", true)
                .field("username", username)
                .field("connectionId", Text(format_args!("{connection:x}")))
                .field("nodes", other_nodes),
            Self::Queue { id, name, options } => payload.object("queue", |queue| {
                queue
                    .field("id", Text(id))
                    .field("name", name)
                    .field("durable", options.durable)
                    .field("exclusive", options.exclusive)
                    .field("autoDelete", options.auto_delete)
                    .field("maxDeliveryCount", options.delivery_limit)
                    .field("deadLetterQueue", &options.dead_letter_queue);
            }),
            Self::QueueDeleted { queue } => {
                payload.field("queueName", queue).field("deleted", true)
            }
            Self::Exchange {
                id,
                name,
                kind,
                durable,
            } => payload.object("exchange", |exchange| {
                exchange
                    .field("id", Text(id))
                    .field("name", name)
                    .field("type", kind.name())
                    .field("durable", durable);
            }),
            Self::ExchangeDeleted { exchange, deleted } => payload
                .field("exchangeName", exchange)
                .field("deleted", deleted),
            Self::Bound { id, binding } => payload.object("binding", |object| {
                object
                    .field("id", Text(id))
                    .field("exchangeName", &binding.exchange)
                    .field("queueName", &binding.queue)
                    .field("routingKey", &binding.routing_key)
                    .field("arguments", &binding.arguments);
            }),
            Self::Unbound { binding, removed } => payload
                .field("exchangeName", &binding.exchange)
                .field("queueName", &binding.queue)
                .field("removed", removed),
            Self::Published {
                exchange,
                routed_queues,
                is_duplicate,
                delayed_id,
            } => {
                payload
                    .field("exchangeName", exchange)
                    .field("routedQueues", routed_queues);
                if is_duplicate {
                    payload.field("duplicate", true);
                } else if let Some(id) = delayed_id {
                    payload.field("messageId", Text(id));
                }
                payload
            }
            Self::Consuming {
                tag,
                queue,
                prefetch,
            } => payload
                .field("consumerTag", Text(tag))
                .field("queueName", queue)
                .field("prefetchCount", prefetch),
            Self::Acked { tag } => payload
                .field("deliveryTag", Text(tag))
                .field("acknowledged", true),
            Self::Nacked {
                tag,
                queue,
                rejection,
            } => {
                let (requeued, dead_lettered, destination) = match rejection {
                    Rejection::Discarded => (false, false, None),
                    Rejection::Requeued => (true, false, Some(queue)),
                    Rejection::MovedTo(target) => (false, true, Some(target)),
                    Rejection::DeadLettered => (false, true, None),
                };
                payload
                    .field("deliveryTag", Text(tag))
                    .field("rejected", true)
                    .field("requeued", requeued)
                    .field("deadLettered", dead_lettered)
                    .field("sourceQueue", queue)
                    .field("destinationQueue", destination)
            }
            Self::Cancelled { tag, queue } => payload
                .field("consumerTag", Text(tag))
                .field("queueName", queue)
                .field("cancelled", true),
            Self::Heartbeat => payload,
            Self::Fields(fields) => fields
                .iter()
                .fold(payload, |payload, (name, value)| payload.field(name, value)),
        };
    }
}
