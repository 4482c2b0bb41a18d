//! The benchmark over AMQP 0-9-1, to any broker: persistent messages, confirms, and one ack for each read.

use bytes::{Buf, BytesMut};
use postern_cluster::Stream;
use postern_protocol::amqp::content::PERSISTENT;
use postern_protocol::amqp::frame::{Frame, Kind, PROTOCOL_HEADER, SMALLEST_MAX_SIZE, Sender};
use postern_protocol::amqp::{Code, FieldTable, Method, Properties, encode_table};
use postern_protocol::{Value, table};

use super::connection::{Connection, Event};
use super::{BenchArgs, Topology};
use crate::cli::CliError;
use crate::cli::login::LoginArgs;
use crate::cli::socket::{self, Outgoing};

const FRAME_MAX: usize = 128 << 10;
const CHANNEL: u16 = 1;

pub struct Amqp {
    stream: Stream,
    input: BytesMut,
    outgoing: Outgoing,
    frame_max: usize,
    properties: Vec<u8>,
    /// The tag of the delivery whose first body frame comes next.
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
            let answer = read(method_of(frame)?.ok_or(CliError::NotAmqp)?);
            self.input.advance(frame.size());
            return Ok(answer);
        }
    }

    async fn call(&mut self, method: Method<'_>) -> Result<(), CliError> {
        self.sender(CHANNEL).method(method);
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
        let LoginArgs { user, password, .. } = &args.connect.login;
        let response = format!("\0{user}\0{password}");
        self.sender(0).method(Method::ConnectionStartOk {
            properties: FieldTable(&properties),
            mechanism: "PLAIN",
            response: response.as_bytes(),
            locale: "en_US",
        });
        let offered = |tune: Method<'_>| match tune {
            Method::ConnectionTune { frame_max: 0, .. } => Some(FRAME_MAX),
            Method::ConnectionTune { frame_max, .. } => Some(frame_max as usize),
            _ => None,
        };
        let offered = self.answer(offered).await?.ok_or(CliError::NotAmqp)?;
        self.frame_max = offered.clamp(SMALLEST_MAX_SIZE, FRAME_MAX);
        let frame_max = self.frame_max as u32;
        self.sender(0).method(Method::ConnectionTuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: 0,
        });
        self.sender(0).method(Method::ConnectionOpen {
            vhost: &args.connect.vhost,
            capabilities: "",
            insist: false,
        });
        self.answer(|_| ()).await?;
        self.call(Method::ChannelOpen).await?;
        self.call(Method::ConfirmSelect { no_wait: false }).await
    }
}

impl Connection for Amqp {
    async fn open(args: &BenchArgs, address: Option<&str>) -> Result<Self, CliError> {
        let properties = Properties {
            delivery_mode: Some(PERSISTENT),
            ..Properties::default()
        }
        .encode();
        let greet = async |stream| {
            let mut connection = Self {
                stream,
                input: BytesMut::new(),
                outgoing: Outgoing::default(),
                frame_max: FRAME_MAX,
                properties,
                awaited_tag: None,
                acknowledged_tag: 0,
            };
            connection.log_in(args).await.map(|()| connection)
        };
        let address = address.or(args.amqp.as_deref()).unwrap_or_default();
        socket::connect(address, "--amqp", &args.connect.login, greet).await
    }

    async fn declare(mut self, args: &BenchArgs, queue: &str) -> Result<(), CliError> {
        let arguments = encode_table(&table([("x-queue-type", args.queue_type.as_str().into())]));
        let declare = Method::QueueDeclare {
            queue,
            passive: false,
            durable: true,
            exclusive: false,
            auto_delete: false,
            no_wait: false,
            arguments: FieldTable(&arguments),
        };
        let is_harmless =
            |code| [Code::PreconditionFailed as u16, Code::AccessRefused as u16].contains(&code);
        let is_named = args.named_queue().is_some();
        match self.call(declare).await {
            Err(CliError::AmqpClose { code, .. }) if is_named && is_harmless(code) => Ok(()),
            declared => declared,
        }
    }

    async fn bind(mut self, topology: &Topology) -> Result<(), CliError> {
        let Some(kind) = topology.exchange_kind else {
            return Ok(());
        };
        let exchange = &topology.exchange;
        let declare = Method::ExchangeDeclare {
            exchange,
            kind,
            passive: false,
            durable: true,
            // It goes with its queues.
            auto_delete: true,
            internal: false,
            no_wait: false,
            arguments: FieldTable::default(),
        };
        self.call(declare).await?;
        for (routing_key, queue) in topology.bindings() {
            self.call(Method::QueueBind {
                queue,
                exchange,
                routing_key,
                no_wait: false,
                arguments: FieldTable::default(),
            })
            .await?;
        }
        Ok(())
    }

    async fn delete(mut self, topology: &Topology) -> Result<(), CliError> {
        for queue in &topology.queues {
            self.call(Method::QueueDelete {
                queue,
                if_unused: false,
                if_empty: false,
                no_wait: false,
            })
            .await?;
        }
        Ok(())
    }

    async fn consume(&mut self, queue: &str, prefetch_count: u16) -> Result<(), CliError> {
        self.call(Method::BasicQos {
            prefetch_size: 0,
            prefetch_count,
            global: false,
        })
        .await?;
        let consume = Method::BasicConsume {
            queue,
            consumer_tag: "bench",
            no_local: false,
            no_ack: false,
            exclusive: false,
            no_wait: false,
            arguments: FieldTable::default(),
        };
        self.call(consume).await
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
                    let first = if multiple { 0 } else { last };
                    note(Event::Confirmed(first..=last))?;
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
        self.call(Method::ChannelClose {
            code: 200,
            text: "",
            class: 0,
            method: 0,
        })
        .await
    }
}

fn peek(input: &[u8]) -> Result<Option<Frame<'_>>, CliError> {
    Frame::peek(input, FRAME_MAX).map_err(|_| CliError::NotAmqp)
}

/// `None` for a frame of another kind. A close is an error.
fn method_of(frame: Frame<'_>) -> Result<Option<Method<'_>>, CliError> {
    if frame.kind != Kind::Method {
        return Ok(None);
    }
    match Method::parse(frame.payload).map_err(|_| CliError::NotAmqp)? {
        Method::ConnectionClose { code, text, .. } | Method::ChannelClose { code, text, .. } => {
            let text = text.to_owned();
            Err(CliError::AmqpClose { code, text })
        }
        method => Ok(Some(method)),
    }
}
