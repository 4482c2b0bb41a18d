//! The benchmark over AMQP 0-9-1, to any broker: persistent messages, confirms, and one ack for each read.

use bytes::{Buf, BytesMut};
use postern_cluster::Stream;
use postern_protocol::amqp::content::PERSISTENT;
use postern_protocol::amqp::frame::{Frame, Kind, PROTOCOL_HEADER, SMALLEST_MAX_SIZE, Sender};
use postern_protocol::amqp::{Code, FieldTable, Method, Properties, encode_table};
use postern_protocol::{Value, table};

use super::link::{Event, Link};
use super::{BenchArgs, Topology};
use crate::cli::CliError;
use crate::cli::socket::{self, Outgoing};

const FRAME_MAX: usize = 128 << 10;
const CHANNEL: u16 = 1;

pub struct Amqp {
    stream: Stream,
    input: BytesMut,
    outgoing: Outgoing,
    frame_max: usize,
    properties: Vec<u8>,
    /// Of the delivery whose first body frame comes next.
    awaited_tag: Option<u64>,
    acknowledged_tag: u64,
}

impl Amqp {
    fn sender(&mut self, channel: u16) -> Sender<'_> {
        Sender {
            output: &mut self.outgoing.bytes,
            channel,
            max_size: self.frame_max,
        }
    }

    /// For use while nothing but this answer is expected.
    async fn answer<T>(&mut self, read: impl FnOnce(Method<'_>) -> T) -> Result<T, CliError> {
        loop {
            let Some(frame) = peek(&self.input)? else {
                self.transfer().await?;
                continue;
            };
            let (answer, size) = (
                read(method_of(frame)?.ok_or(CliError::NotAmqp)?),
                frame.size(),
            );
            self.input.advance(size);
            return Ok(answer);
        }
    }

    async fn call(&mut self, channel: u16, method: Method<'_>) -> Result<(), CliError> {
        self.sender(channel).method(method);
        self.answer(|_| ()).await
    }

    async fn log_in(&mut self, args: &BenchArgs) -> Result<(), CliError> {
        self.outgoing.bytes.extend(PROTOCOL_HEADER);
        self.answer(|_| ()).await?;
        let wanted = ["authentication_failure_close", "consumer_cancel_notify"];
        let capabilities = Value::Table(table(wanted.map(|name| (name, Value::Bool(true)))));
        let properties = encode_table(&table([
            ("product", "postern bench".into()),
            ("capabilities", capabilities),
        ]));
        let response = format!(
            "\0{}\0{}",
            args.connect.login.user, args.connect.login.password
        );
        let (properties, response) = (FieldTable(&properties), response.as_bytes());
        self.sender(0).method(Method::ConnectionStartOk {
            properties,
            mechanism: "PLAIN",
            response,
            locale: "en_US",
        });
        let offered = |tune: Method<'_>| match tune {
            Method::ConnectionTune { frame_max: 0, .. } => Some(FRAME_MAX),
            Method::ConnectionTune { frame_max, .. } => Some(frame_max as usize),
            _ => None,
        };
        self.frame_max = self
            .answer(offered)
            .await?
            .ok_or(CliError::NotAmqp)?
            .clamp(SMALLEST_MAX_SIZE, FRAME_MAX);
        let frame_max = self.frame_max as u32;
        self.sender(0).method(Method::ConnectionTuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: 0,
        });
        self.call(
            0,
            Method::ConnectionOpen {
                vhost: &args.connect.vhost,
                capabilities: "",
                insist: false,
            },
        )
        .await?;
        self.call(CHANNEL, Method::ChannelOpen).await?;
        self.call(CHANNEL, Method::ConfirmSelect { no_wait: false })
            .await
    }
}

impl Link for Amqp {
    async fn open(args: &BenchArgs, address: Option<&str>) -> Result<Self, CliError> {
        let properties = Properties {
            delivery_mode: Some(PERSISTENT),
            ..Properties::default()
        }
        .encode();
        let greet = async |stream| {
            let (input, outgoing, awaited_tag, acknowledged_tag) = Default::default();
            let mut link = Self {
                stream,
                input,
                outgoing,
                frame_max: FRAME_MAX,
                properties,
                awaited_tag,
                acknowledged_tag,
            };
            link.log_in(args).await.map(|()| link)
        };
        socket::connect(
            address.or(args.amqp.as_deref()).unwrap_or_default(),
            "--amqp",
            &args.connect.login,
            greet,
        )
        .await
    }

    async fn declare(mut self, args: &BenchArgs, queue: &str) -> Result<(), CliError> {
        let arguments = encode_table(&table([("x-queue-type", args.queue_type.as_str().into())]));
        let (arguments, [passive, exclusive, auto_delete, no_wait]) =
            (FieldTable(&arguments), [false; 4]);
        let declare = Method::QueueDeclare {
            queue,
            passive,
            durable: true,
            exclusive,
            auto_delete,
            no_wait,
            arguments,
        };
        let harmless = [Code::PreconditionFailed, Code::AccessRefused].map(|code| code as u16);
        match self.call(CHANNEL, declare).await {
            Err(CliError::AmqpClose { code, .. })
                if args.named_queue().is_some() && harmless.contains(&code) =>
            {
                Ok(())
            }
            declared => declared,
        }
    }

    async fn bind(mut self, topology: &Topology) -> Result<(), CliError> {
        let (Some(kind), exchange) = (topology.exchange_kind, &topology.exchange) else {
            return Ok(());
        };
        let (arguments, [passive, internal, no_wait]) = (FieldTable::default(), [false; 3]);
        // It goes with its queues.
        let [durable, auto_delete] = [true; 2];
        let declare = Method::ExchangeDeclare {
            exchange,
            kind,
            passive,
            durable,
            auto_delete,
            internal,
            no_wait,
            arguments,
        };
        self.call(CHANNEL, declare).await?;
        for (routing_key, queue) in topology.bindings() {
            self.call(
                CHANNEL,
                Method::QueueBind {
                    queue,
                    exchange,
                    routing_key,
                    no_wait,
                    arguments,
                },
            )
            .await?;
        }
        Ok(())
    }

    async fn delete(mut self, topology: &Topology) -> Result<(), CliError> {
        for queue in &topology.queues {
            let [if_unused, if_empty, no_wait] = [false; 3];
            self.call(
                CHANNEL,
                Method::QueueDelete {
                    queue,
                    if_unused,
                    if_empty,
                    no_wait,
                },
            )
            .await?;
        }
        Ok(())
    }

    async fn consume(&mut self, queue: &str, prefetch_count: u16) -> Result<(), CliError> {
        self.call(
            CHANNEL,
            Method::BasicQos {
                prefetch_size: 0,
                prefetch_count,
                global: false,
            },
        )
        .await?;
        let (arguments, [no_local, no_ack, exclusive, no_wait]) =
            (FieldTable::default(), [false; 4]);
        let consume = Method::BasicConsume {
            queue,
            consumer_tag: "bench",
            no_local,
            no_ack,
            exclusive,
            no_wait,
            arguments,
        };
        self.call(CHANNEL, consume).await
    }

    fn publish(&mut self, exchange: &str, routing_key: &str, _: u64, body: &[u8]) {
        let mut sender = Sender {
            output: &mut self.outgoing.bytes,
            channel: CHANNEL,
            max_size: self.frame_max,
        };
        sender.method(Method::BasicPublish {
            exchange,
            routing_key,
            mandatory: true,
            immediate: false,
        });
        sender.content(&self.properties, body);
    }

    async fn transfer(&mut self) -> Result<(), CliError> {
        self.outgoing
            .transfer(&mut self.stream, &mut self.input)
            .await
    }

    fn take_events(
        &mut self,
        mut note: impl FnMut(Event<'_>) -> Result<(), CliError>,
    ) -> Result<(), CliError> {
        let before = self.acknowledged_tag;
        while let Some(frame) = peek(&self.input)? {
            match method_of(frame)? {
                Some(Method::BasicAck {
                    delivery_tag,
                    multiple,
                }) => {
                    let last = delivery_tag.saturating_sub(1);
                    note(Event::Confirmed(if multiple {
                        0..=last
                    } else {
                        last..=last
                    }))?;
                }
                Some(Method::BasicNack { .. }) => {
                    return Err(CliError::Check("a publish was refused".into()));
                }
                Some(Method::BasicReturn { .. } | Method::BasicCancel { .. }) => {
                    return Err(CliError::Check("the queue is gone".into()));
                }
                Some(Method::BasicDeliver { delivery_tag, .. }) => {
                    self.awaited_tag = Some(delivery_tag)
                }
                _ => {}
            }
            if let Some(tag) = self.awaited_tag.take_if(|_| frame.kind == Kind::Body) {
                note(Event::Delivered(frame.payload))?;
                self.acknowledged_tag = tag;
            }
            self.input.advance(frame.size());
        }
        let delivery_tag = self.acknowledged_tag;
        if delivery_tag > before {
            self.sender(CHANNEL).method(Method::BasicAck {
                delivery_tag,
                multiple: true,
            });
            note(Event::Acknowledged(delivery_tag - before))?;
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<(), CliError> {
        self.call(
            CHANNEL,
            Method::ChannelClose {
                code: 200,
                text: "",
                class: 0,
                method: 0,
            },
        )
        .await
    }
}

fn peek(input: &[u8]) -> Result<Option<Frame<'_>>, CliError> {
    Frame::peek(input, FRAME_MAX).map_err(|_| CliError::NotAmqp)
}

/// `None` for a frame of another kind. A close is an error.
fn method_of(frame: Frame<'_>) -> Result<Option<Method<'_>>, CliError> {
    match (frame.kind == Kind::Method)
        .then(|| Method::parse(frame.payload))
        .transpose()
    {
        Ok(Some(
            Method::ConnectionClose { code, text, .. } | Method::ChannelClose { code, text, .. },
        )) => Err(CliError::AmqpClose {
            code,
            text: text.to_owned(),
        }),
        parsed => parsed.map_err(|_| CliError::NotAmqp),
    }
}
