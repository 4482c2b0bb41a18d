//! The benchmark over AMQP 0-9-1, to any broker: persistent messages, confirms, and one ack for each read.

use bytes::Buf;
use postern_protocol::amqp::content::PERSISTENT;
use postern_protocol::amqp::frame::Kind;
use postern_protocol::amqp::{Code, FieldTable, Method, Properties, encode_table};
use postern_protocol::table;

use super::connection::{Connection, Event};
use super::{BenchArgs, Topology};
use crate::cli::CliError;
use crate::cli::amqp::{AmqpClient, method_of, peek};

pub struct Amqp {
    client: AmqpClient,
    properties: Vec<u8>,
    /// The tag of the delivery whose first body frame comes next.
    awaited_tag: Option<u64>,
    acknowledged_tag: u64,
}

impl Connection for Amqp {
    async fn open(args: &BenchArgs, address: Option<&str>) -> Result<Self, CliError> {
        let properties = Properties {
            delivery_mode: Some(PERSISTENT),
            ..Properties::default()
        };
        let address = address.or(args.amqp.as_deref()).unwrap_or_default();
        let mut client = AmqpClient::connect(
            address,
            "--amqp",
            &args.connect.login,
            &args.connect.vhost,
            "postern bench",
        )
        .await?;
        client
            .call(Method::ConfirmSelect { no_wait: false })
            .await?;
        Ok(Self {
            client,
            properties: properties.encode(),
            awaited_tag: None,
            acknowledged_tag: 0,
        })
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
        match self.client.call(declare).await {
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
        self.client.call(declare).await?;
        for (routing_key, queue) in topology.bindings() {
            self.client
                .call(Method::QueueBind {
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
            self.client
                .call(Method::QueueDelete {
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
        self.client
            .call(Method::BasicQos {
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
        self.client.call(consume).await
    }

    fn publish(&mut self, exchange: &str, routing_key: &str, _: u64, body: &[u8]) {
        let mut sender = self.client.sender();
        sender.method(Method::BasicPublish {
            exchange,
            routing_key,
            mandatory: true,
            immediate: false,
        });
        sender.content(&self.properties, body);
    }

    async fn transfer(&mut self) -> Result<(), CliError> {
        self.client.transfer().await
    }

    fn take_events(
        &mut self,
        mut note: impl FnMut(Event<'_>) -> Result<(), CliError>,
    ) -> Result<(), CliError> {
        let before = self.acknowledged_tag;
        while let Some(frame) = peek(&self.client.input)? {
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
            self.client.input.advance(frame.size());
        }
        let delivery_tag = self.acknowledged_tag;
        if delivery_tag > before {
            self.client.sender().method(Method::BasicAck {
                delivery_tag,
                multiple: true,
            });
            note(Event::Acknowledged(delivery_tag - before))?;
        }
        Ok(())
    }

    async fn finish(self) -> Result<(), CliError> {
        self.client.close().await
    }
}
