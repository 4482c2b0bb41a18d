//! An AMQP client with one channel, on the codec of the `amq-protocol` crate.

use amq_protocol::frame::{
    AMQPContentHeader, AMQPFrame, ProtocolVersion, WriteContext, gen_frame, parse_frame,
};
use amq_protocol::protocol::basic::{self, AMQPMethod as Basic, AMQPProperties};
use amq_protocol::protocol::connection::{self, AMQPMethod as Connection};
use amq_protocol::protocol::{AMQPClass, channel, confirm, tx};
use amq_protocol::types::{AMQPValue, FieldTable};
use async_trait::async_trait;
use bytes::BytesMut;
use serde_json::Value;

use super::wire::{Delivery, Event, Outgoing, Terms, Verdict, Wire, read_frame};
use crate::machine::Machine;
use crate::node::Input;
use crate::socket::{CLIENTS, Socket};
use crate::world::World;

const CHANNEL: u16 = 1;
const FRAME_BYTES: usize = 128 << 10;

pub struct Amqp {
    socket: Socket,
    input: BytesMut,
    arriving: Option<Arriving>,
    /// How many publishes have been reported as answered, and the last answer, which may cover several.
    confirmed: u64,
    last_confirm: (u64, bool),
}

#[derive(Default)]
struct Arriving {
    tag: u64,
    is_redelivered: bool,
    offset: Option<u64>,
    size: usize,
    body: Vec<u8>,
}

impl Amqp {
    /// Publishes are confirmed, unless it `uses_transactions`.
    pub async fn connect(
        world: &World,
        machine: &Machine,
        uses_transactions: bool,
    ) -> Option<Self> {
        let [socket, far] = world.network.open([CLIENTS, machine.id]);
        machine.send(Input::Amqp(far))?;
        let mut amqp = Self {
            socket,
            input: BytesMut::new(),
            arriving: None,
            confirmed: 0,
            last_confirm: (0, true),
        };
        amqp.send(&[AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1())])?;
        amqp.next().await?;
        let capabilities = table("consumer_cancel_notify", AMQPValue::Boolean(true));
        let start = connection::StartOk {
            client_properties: table("capabilities", AMQPValue::FieldTable(capabilities)),
            mechanism: "PLAIN".into(),
            response: "\0guest\0guest".into(),
            locale: "en_US".into(),
        };
        amqp.call(AMQPClass::Connection(Connection::StartOk(start)))
            .await?;
        let tune = connection::TuneOk {
            channel_max: CHANNEL,
            frame_max: FRAME_BYTES as u32,
            heartbeat: 0,
        };
        amqp.ask(AMQPClass::Connection(Connection::TuneOk(tune)))?;
        amqp.call(AMQPClass::Connection(Connection::Open(connection::Open {
            virtual_host: "/".into(),
        })))
        .await?;
        amqp.call(AMQPClass::Channel(channel::AMQPMethod::Open(
            Default::default(),
        )))
        .await?;
        let mode = match uses_transactions {
            true => AMQPClass::Tx(tx::AMQPMethod::Select(Default::default())),
            false => AMQPClass::Confirm(confirm::AMQPMethod::Select(Default::default())),
        };
        amqp.call(mode).await?;
        Some(amqp)
    }

    fn send(&self, frames: &[AMQPFrame]) -> Option<()> {
        let write = |bytes, frame| gen_frame(frame)(bytes).expect("a frame can be written");
        let bytes = frames.iter().fold(WriteContext::from(Vec::new()), write);
        self.socket.send(&bytes.write).ok()
    }

    fn ask(&self, method: AMQPClass) -> Option<()> {
        let channel = if let AMQPClass::Connection(_) = method {
            0
        } else {
            CHANNEL
        };
        self.send(&[AMQPFrame::Method(channel, method)])
    }

    async fn call(&mut self, method: AMQPClass) -> Option<Event> {
        self.ask(method)?;
        self.next().await
    }

    /// `Done` says that the queue is empty.
    pub async fn get(&mut self, queue: &str) -> Option<Event> {
        self.call(AMQPClass::Basic(Basic::Get(basic::Get {
            queue: queue.into(),
            no_ack: false,
        })))
        .await
    }

    pub fn end_transaction(&self, commits: bool) -> Option<()> {
        self.ask(AMQPClass::Tx(match commits {
            true => tx::AMQPMethod::Commit(Default::default()),
            false => tx::AMQPMethod::Rollback(Default::default()),
        }))
    }

    /// The inner `None` asks for another frame.
    fn take(&mut self, frame: AMQPFrame) -> Option<Option<Event>> {
        match frame {
            AMQPFrame::Method(_, AMQPClass::Basic(method)) => match method {
                Basic::Deliver(basic::Deliver {
                    delivery_tag,
                    redelivered,
                    ..
                })
                | Basic::GetOk(basic::GetOk {
                    delivery_tag,
                    redelivered,
                    ..
                }) => {
                    self.arriving = Some(Arriving {
                        tag: delivery_tag,
                        is_redelivered: redelivered,
                        ..Arriving::default()
                    });
                }
                Basic::Ack(ack) => self.last_confirm = (ack.delivery_tag, true),
                Basic::Nack(nack) => self.last_confirm = (nack.delivery_tag, false),
                Basic::Cancel(_) => return Some(Some(Event::Cancelled)),
                _ => return Some(Some(Event::Done(Value::Null))),
            },
            AMQPFrame::Method(
                _,
                AMQPClass::Connection(Connection::Close(_))
                | AMQPClass::Channel(channel::AMQPMethod::Close(_)),
            ) => {
                tracing::debug!(?frame, "a client's connection ends");
                return None;
            }
            AMQPFrame::Method(..) => return Some(Some(Event::Done(Value::Null))),
            AMQPFrame::Header(_, header) => {
                let arriving = self.arriving.as_mut()?;
                arriving.size = header.body_size as usize;
                let headers = header.properties.headers().as_ref();
                let offset = headers
                    .and_then(|headers| headers.inner().get("x-stream-offset")?.as_long_long_int());
                arriving.offset = offset.map(i64::cast_unsigned);
            }
            AMQPFrame::Body(_, bytes) => {
                self.arriving.as_mut()?.body.extend(bytes);
                if let Some(whole) = self.arriving.take_if(|it| it.body.len() >= it.size) {
                    let text = str::from_utf8(&whole.body)
                        .expect("a body is text")
                        .trim_matches('"');
                    let delivery = Delivery::of(whole.tag.into(), text, whole.is_redelivered);
                    return Some(Some(Event::Delivery(Delivery {
                        offset: whole.offset,
                        ..delivery
                    })));
                }
            }
            _ => {}
        }
        Some(None)
    }
}

fn table(key: &str, value: AMQPValue) -> FieldTable {
    let mut table = FieldTable::default();
    table.insert(key.into(), value);
    table
}

#[async_trait(?Send)]
impl Wire for Amqp {
    fn publish(&mut self, message: Outgoing<'_>) -> Option<()> {
        let headers = [
            message
                .delay_millis
                .map(|millis| ("x-delay", AMQPValue::LongUInt(millis))),
            message.deduplicates.then(|| {
                (
                    "x-deduplication-header",
                    AMQPValue::LongString(message.number.to_string().into()),
                )
            }),
            message
                .is_broadcast
                .then_some(("x-broadcast", AMQPValue::Boolean(true))),
        ];
        let mut all = FieldTable::default();
        headers
            .into_iter()
            .flatten()
            .for_each(|(key, value)| _ = all.insert(key.into(), value));
        let properties = AMQPProperties::default()
            .with_headers(all)
            .with_priority(message.priority.unwrap_or(0));
        let body = message.body();
        let method = basic::Publish {
            exchange: message.exchange.into(),
            routing_key: message.key.into(),
            ..Default::default()
        };
        let mut frames = vec![
            AMQPFrame::Method(CHANNEL, AMQPClass::Basic(Basic::Publish(method))),
            AMQPFrame::Header(
                CHANNEL,
                AMQPContentHeader {
                    class_id: 60,
                    body_size: body.len() as u64,
                    properties,
                },
            ),
        ];
        let parts = body.as_bytes().chunks(FRAME_BYTES - 8);
        frames.extend(parts.map(|part| AMQPFrame::Body(CHANNEL, part.to_vec())));
        self.send(&frames)
    }

    async fn consume(&mut self, queue: &str, terms: Terms) -> Option<()> {
        let qos = basic::Qos {
            prefetch_count: terms.prefetch,
            global: false,
        };
        self.call(AMQPClass::Basic(Basic::Qos(qos))).await?;
        let start = |offset: u64| {
            table(
                "x-stream-offset",
                AMQPValue::LongLongInt(offset.cast_signed()),
            )
        };
        let consume = basic::Consume {
            queue: queue.into(),
            exclusive: terms.is_exclusive,
            arguments: terms.offset.map(start).unwrap_or_default(),
            ..Default::default()
        };
        self.call(AMQPClass::Basic(Basic::Consume(consume)))
            .await
            .map(drop)
    }

    fn settle(&mut self, tag: &Value, verdict: Verdict) -> Option<bool> {
        let delivery_tag = tag.as_u64()?;
        let method = match verdict {
            Verdict::Ack => Basic::Ack(basic::Ack {
                delivery_tag,
                multiple: false,
            }),
            _ => Basic::Reject(basic::Reject {
                delivery_tag,
                requeue: verdict == Verdict::Requeue,
            }),
        };
        self.ask(AMQPClass::Basic(method)).map(|()| false)
    }

    async fn next(&mut self) -> Option<Event> {
        loop {
            let (through, is_taken) = self.last_confirm;
            if self.confirmed < through {
                self.confirmed += 1;
                return Some(if is_taken {
                    Event::Done(Value::Null)
                } else {
                    Event::Full
                });
            }
            let length = |input: &[u8]| {
                Some(8 + u32::from_be_bytes(*input.get(3..)?.first_chunk()?) as usize)
            };
            let bytes = read_frame(&mut self.socket, &mut self.input, length).await?;
            let (_, frame) = parse_frame(&bytes[..]).expect("the broker's frames are valid");
            if let Some(event) = self.take(frame)? {
                return Some(event);
            }
        }
    }
}
