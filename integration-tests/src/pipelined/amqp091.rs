//! AMQP 0-9-1, for bodies of one frame.

use postern_protocol::amqp::content::PERSISTENT;
use postern_protocol::amqp::frame::{Frame, Kind, Sender};
use postern_protocol::amqp::{FieldTable, Method, Properties};

use super::{Dialect, Event, Purpose, ended};

const MAX_FRAME_SIZE: usize = 128 << 10;

#[derive(Default)]
pub struct Amqp091 {
    queue: String,
    properties: Vec<u8>,
    confirmed: u64,
    is_redelivered: bool,
    unacknowledged: Option<u64>,
    arriving_tag: u64,
}

fn on(channel: u16, output: &mut Vec<u8>) -> Sender<'_> {
    Sender {
        output,
        channel,
        max_size: MAX_FRAME_SIZE,
    }
}

impl Dialect for Amqp091 {
    fn open(purpose: Purpose<'_>, output: &mut Vec<u8>) -> Self {
        output.extend(b"AMQP\0\0\x09\x01");
        let (mut sender, empty) = (on(0, output), FieldTable::default());
        sender.method(Method::ConnectionStartOk {
            properties: empty,
            mechanism: "PLAIN",
            response: b"\0guest\0guest",
            locale: "en_US",
        });
        sender.method(Method::ConnectionTuneOk {
            channel_max: 1,
            frame_max: MAX_FRAME_SIZE as u32,
            heartbeat: 0,
        });
        sender.method(Method::ConnectionOpen {
            vhost: "/",
            capabilities: "",
            insist: false,
        });
        sender.channel = 1;
        sender.method(Method::ChannelOpen);
        let (Purpose::Publish { queue } | Purpose::Consume { queue, .. }) = purpose;
        if let Purpose::Consume { prefetch, .. } = purpose {
            sender.method(Method::BasicQos {
                prefetch_size: 0,
                prefetch_count: prefetch,
                global: false,
            });
            sender.method(Method::BasicConsume {
                queue,
                consumer_tag: "c",
                no_local: false,
                no_ack: false,
                exclusive: false,
                no_wait: false,
                arguments: empty,
            });
        } else {
            sender.method(Method::ConfirmSelect { no_wait: false });
        }
        Self {
            queue: queue.to_owned(),
            properties: Properties {
                delivery_mode: Some(PERSISTENT),
                ..Properties::default()
            }
            .encode(),
            ..Self::default()
        }
    }

    fn publish(&mut self, body: &[u8], output: &mut Vec<u8>) {
        on(1, output).method(Method::BasicPublish {
            exchange: "",
            routing_key: &self.queue,
            mandatory: false,
            immediate: false,
        });
        on(1, output).content(&self.properties, body);
    }

    fn acknowledge(&mut self, output: &mut Vec<u8>) {
        if let Some(delivery_tag) = self.unacknowledged.take() {
            on(1, output).method(Method::BasicAck {
                delivery_tag,
                multiple: true,
            });
        }
    }

    fn read(&mut self, input: &[u8], _: &mut Vec<u8>) -> Option<(usize, Option<Event>)> {
        let frame = Frame::peek(input, MAX_FRAME_SIZE).unwrap()?;
        let event = match frame.kind {
            Kind::Header | Kind::Heartbeat => None,
            Kind::Body => {
                self.unacknowledged = Some(self.arriving_tag);
                Some(Event::Delivery {
                    body: frame.payload.into(),
                    is_redelivered: self.is_redelivered,
                })
            }
            Kind::Method => match Method::parse(frame.payload).unwrap() {
                Method::ConfirmSelectOk | Method::BasicConsumeOk { .. } => Some(Event::Ready),
                Method::BasicAck { delivery_tag, .. } => Some(Event::Confirmed(
                    std::mem::replace(&mut self.confirmed, delivery_tag)..=delivery_tag - 1,
                )),
                Method::BasicDeliver {
                    delivery_tag,
                    redelivered,
                    ..
                } => {
                    (self.arriving_tag, self.is_redelivered) = (delivery_tag, redelivered);
                    None
                }
                Method::BasicNack { .. }
                | Method::ChannelClose { .. }
                | Method::ConnectionClose { .. } => Some(ended(frame.payload)),
                _ => None,
            },
        };
        Some((frame.size(), event))
    }
}
