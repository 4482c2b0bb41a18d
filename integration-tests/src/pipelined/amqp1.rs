//! AMQP 1.0, with one link, for bodies of one frame.

use postern_protocol::amqp1::encode::{
    Binary, Composite, Described, Encode, Null, Symbol, encoded,
};
use postern_protocol::amqp1::{
    Answer, Frame, Item, LinkFlow, Outcome, PROTOCOL_HEADER, Performative, SASL_HEADER, Sender,
    Window,
};

use super::{Dialect, Event, Purpose, ended};

const MAX_FRAME_SIZE: usize = 128 << 10;
const SASL_FRAME: u8 = 1;
const SASL_INIT: u64 = 0x41;
const OPEN: u64 = 0x10;
const ATTACH: u64 = 0x12;
const SOURCE: u64 = 0x28;
const TARGET: u64 = 0x29;
const HEADER: u64 = 0x70;
const DATA: u64 = 0x75;

#[derive(Default)]
pub struct Amqp1 {
    /// `None` for a publisher.
    prefetch: Option<u32>,
    is_ready: bool,
    sent: u32,
    received: u32,
    acknowledged: u32,
}

fn sender(output: &mut Vec<u8>) -> Sender<'_> {
    Sender {
        output,
        channel: 0,
        max_frame_size: MAX_FRAME_SIZE,
    }
}

fn frame(kind: u8, descriptor: u64, fields: &[&dyn Encode]) -> Vec<u8> {
    let body = encoded(&Composite(descriptor, fields));
    [
        &(8 + body.len() as u32).to_be_bytes()[..],
        &[2, kind, 0, 0],
        &body,
    ]
    .concat()
}

impl Amqp1 {
    pub fn frame(descriptor: u64, fields: &[&dyn Encode]) -> Vec<u8> {
        frame(0, descriptor, fields)
    }

    /// What a client sends before it opens the connection.
    pub fn login(mechanism: &str) -> Vec<u8> {
        [
            &SASL_HEADER[..],
            &frame(
                SASL_FRAME,
                SASL_INIT,
                &[&Symbol(mechanism), &Binary(b"\0guest\0guest")],
            ),
            PROTOCOL_HEADER,
        ]
        .concat()
    }

    fn give_credit(&self, output: &mut Vec<u8>) {
        let window = Window {
            next_incoming_id: self.received,
            next_outgoing_id: 0,
            remaining: 0,
        };
        if let Some(credit) = self.prefetch {
            sender(output).flow(
                &window,
                Some(LinkFlow {
                    handle: 0,
                    delivery_count: self.received,
                    credit,
                    drains: false,
                }),
            );
        }
    }
}

impl Dialect for Amqp1 {
    fn open(purpose: Purpose<'_>, output: &mut Vec<u8>) -> Self {
        let (queue, prefetch) = match purpose {
            Purpose::Publish { queue } => (queue, None),
            Purpose::Consume { queue, prefetch } => (queue, Some(prefetch.into())),
        };
        let address: &[&dyn Encode] = &[&format!("/queues/{queue}")];
        output.extend([Self::login("PLAIN"), frame(0, OPEN, &[&"tests"])].concat());
        sender(output).begin(0);
        output.extend(frame(
            0,
            ATTACH,
            &[
                &"link",
                &0_u32,
                &prefetch.is_some(),
                &Null,
                &Null,
                &Composite(SOURCE, address),
                &Composite(TARGET, address),
            ],
        ));
        let opened = Self {
            prefetch,
            ..Self::default()
        };
        opened.give_credit(output);
        opened
    }

    fn publish(&mut self, body: &[u8], output: &mut Vec<u8>) {
        let mut sections = encoded(&Composite(HEADER, &[&true]));
        Described(DATA, &Binary(body)).encode(&mut sections);
        sender(output).transfer(0, self.sent, false, &[&sections]);
        self.sent += 1;
    }

    fn acknowledge(&mut self, output: &mut Vec<u8>) {
        if self.acknowledged < self.received {
            sender(output).settle_received(self.acknowledged, self.received - 1, Answer::Accepted);
            self.acknowledged = self.received;
            self.give_credit(output);
        }
    }

    fn read(&mut self, input: &[u8], _: &mut Vec<u8>) -> Option<(usize, Option<Event>)> {
        if input.starts_with(SASL_HEADER) || input.starts_with(PROTOCOL_HEADER) {
            return Some((SASL_HEADER.len(), None));
        }
        let frame = Frame::peek(input, MAX_FRAME_SIZE).unwrap()?;
        let is_first =
            |is_ready: &mut bool| (!std::mem::replace(is_ready, true)).then_some(Event::Ready);
        let event = match Performative::parse(frame.body) {
            Ok(Performative::Attach(attach))
                if attach.source.address.is_some() && self.prefetch.is_some() =>
            {
                is_first(&mut self.is_ready)
            }
            Ok(Performative::Flow(_)) => is_first(&mut self.is_ready),
            Ok(Performative::Disposition(settled))
                if settled.outcome == Some(Outcome::Accepted) =>
            {
                Some(Event::Confirmed(settled.first.into()..=settled.last.into()))
            }
            Ok(Performative::Transfer(mut transfer)) => {
                self.received += 1;
                let sections = Vec::from_iter(std::iter::from_fn(|| {
                    Item::split(&mut transfer.payload).ok()
                }));
                let is_first_acquirer =
                    sections[0].items().unwrap().nth(3).unwrap().unwrap().flag();
                Some(Event::Delivery {
                    body: sections.last().unwrap().binary().unwrap().into(),
                    is_redelivered: is_first_acquirer != Some(true),
                })
            }
            Ok(
                Performative::Disposition(_)
                | Performative::Detach { .. }
                | Performative::End
                | Performative::Close,
            ) => Some(ended(frame.body)),
            _ => None,
        };
        Some((frame.size, event))
    }
}
