//! The frames that a server sends. It answers on the client's channel, and with the client's handle.

use std::ops::Range;

use super::condition::Failure;
use super::descriptor::*;
use super::encode::{
    Binary, Composite, Encode, MAP, Null, Raw, Symbol, Symbols, container, encoded, entries,
};
use super::frame::HEADER_BYTES;
use super::performative::{Attach, LinkFlow};

const AMQP_FRAME: u8 = 0;
const SASL_FRAME: u8 = 1;
/// More than the header and the performative of a transfer take.
const TRANSFER_OVERHEAD: usize = 64;
/// A publisher is paced by its socket, and a consumer by its credit.
const OWN_WINDOW: u32 = i32::MAX as u32;
const OUTCOMES: [&str; 4] = [
    "amqp:accepted:list",
    "amqp:rejected:list",
    "amqp:released:list",
    "amqp:modified:list",
];

pub struct Sender<'a> {
    pub output: &'a mut Vec<u8>,
    pub channel: u16,
    pub max_frame_size: usize,
}

/// How many transfer frames a session has had in each direction, and may still send.
#[derive(Clone, Copy)]
pub struct Window {
    pub next_incoming_id: u32,
    pub next_outgoing_id: u32,
    pub remaining: u32,
}

impl Window {
    pub fn spend(&mut self, frames: u32) {
        self.remaining -= frames;
        self.next_outgoing_id = self.next_outgoing_id.wrapping_add(frames);
    }
}

/// What the node has made of a client's attach.
pub struct AttachTerms<'a> {
    /// `None` for a target at which each message names its own.
    pub address: Option<&'a str>,
    pub max_message_size: u64,
}

/// What has become of a client's message.
pub enum Answer<'a> {
    Accepted,
    Released,
    Rejected(&'a Failure),
}

impl Sender<'_> {
    pub fn sasl_mechanisms(&mut self, mechanisms: &[&str]) {
        self.frame(SASL_FRAME, |out| {
            Composite(SASL_MECHANISMS, &[&Symbols(mechanisms)]).encode(out)
        });
    }

    pub fn sasl_outcome(&mut self, is_let_in: bool) {
        self.frame(SASL_FRAME, |out| {
            Composite(SASL_OUTCOME, &[&u8::from(!is_let_in)]).encode(out)
        });
    }

    /// The time is in milliseconds.
    pub fn open(
        &mut self,
        container_id: &str,
        max_frame_size: u32,
        channel_max: u16,
        idle_timeout: u32,
        properties: &[(&str, &str)],
    ) {
        let mut map = Vec::new();
        container(&mut map, MAP, |out| {
            entries(
                out,
                properties.iter().map(|(name, value)| (Symbol(name), value)),
            )
        });
        let capabilities = Symbols(&["LINK_PAIR_V1_0", "ANONYMOUS-RELAY"]);
        self.performative(
            OPEN,
            &[
                &container_id,
                &Null,
                &max_frame_size,
                &channel_max,
                &idle_timeout,
                &Null,
                &Null,
                &capabilities,
                &Null,
                &Raw(&map),
            ],
        );
    }

    pub fn heartbeat(&mut self) {
        self.frame(AMQP_FRAME, |_| {});
    }

    pub fn begin(&mut self, handle_max: u32) {
        let channel = self.channel;
        self.performative(
            BEGIN,
            &[&channel, &0_u32, &OWN_WINDOW, &OWN_WINDOW, &handle_max],
        );
    }

    pub fn attach(&mut self, asked: &Attach<'_>, terms: &AttachTerms<'_>) {
        let Attach { source, target, .. } = asked;
        let own = if asked.is_receiver { source } else { target };
        let (address, is_dynamic, capabilities) =
            (&terms.address, &own.is_dynamic, &own.capabilities);
        let terminus = match asked.is_receiver {
            true => encoded(&Composite(
                SOURCE,
                &[
                    address,
                    &Null,
                    &Null,
                    &Null,
                    is_dynamic,
                    &Null,
                    &Null,
                    &source.filters,
                    &Composite(RELEASED, &[]),
                    &Symbols(&OUTCOMES),
                    capabilities,
                ],
            )),
            false => encoded(&Composite(
                TARGET,
                &[
                    address,
                    &Null,
                    &Null,
                    &Null,
                    is_dynamic,
                    &Null,
                    capabilities,
                ],
            )),
        };
        self.attach_with(
            asked,
            &Raw(&terminus),
            Some(terms.max_message_size).filter(|_| !asked.is_receiver),
        );
    }

    /// A link must be attached before it can be detached with a cause.
    pub fn refuse_link(&mut self, asked: &Attach<'_>, failure: &Failure) {
        self.attach_with(asked, &Null, None);
        self.detach(asked.handle, true, Some(failure));
    }

    fn attach_with(&mut self, asked: &Attach<'_>, own: &dyn Encode, max_message_size: Option<u64>) {
        const SETTLES_FIRST: u8 = 0;
        let (source, target): (&dyn Encode, &dyn Encode) = if asked.is_receiver {
            (own, &asked.target.whole)
        } else {
            (&asked.source.whole, own)
        };
        let first_count = asked.is_receiver.then_some(0_u32);
        let is_paired = asked.properties.get("paired").flag() == Some(true);
        let mut properties = Vec::new();
        container(&mut properties, MAP, |out| {
            entries(out, is_paired.then_some((Symbol("paired"), true)))
        });
        self.performative(
            ATTACH,
            &[
                &asked.name,
                &asked.handle,
                &!asked.is_receiver,
                &asked.sender_settle_mode,
                &SETTLES_FIRST,
                source,
                target,
                &Null,
                &Null,
                &first_count,
                &max_message_size,
                &Null,
                &Null,
                &Raw(&properties),
            ],
        );
    }

    pub fn flow(&mut self, window: &Window, link: Option<LinkFlow>) {
        let (handle, count, credit) = (
            link.map(|it| it.handle),
            link.map(|it| it.delivery_count),
            link.map(|it| it.credit),
        );
        let drains = link.is_some_and(|link| link.drains);
        self.performative(
            FLOW,
            &[
                &window.next_incoming_id,
                &OWN_WINDOW,
                &window.next_outgoing_id,
                &OWN_WINDOW,
                &handle,
                &count,
                &credit,
                &Null,
                &drains,
            ],
        );
    }

    /// How many frames a message of this size takes.
    pub fn frames_for(&self, size: usize) -> u32 {
        size.div_ceil(self.max_frame_size - TRANSFER_OVERHEAD)
            .max(1) as u32
    }

    /// The message is the parts in order.
    pub fn transfer(&mut self, handle: u32, delivery_id: u32, is_settled: bool, parts: &[&[u8]]) {
        self.transfer_frames(handle, delivery_id, is_settled, parts, 0..u32::MAX);
    }

    /// Those of its frames that have these numbers.
    pub fn transfer_frames(
        &mut self,
        handle: u32,
        delivery_id: u32,
        is_settled: bool,
        parts: &[&[u8]],
        frames: Range<u32>,
    ) {
        const PLAIN_FORMAT: u32 = 0;
        let (size, capacity) = (
            parts.iter().map(|part| part.len()).sum::<usize>(),
            self.max_frame_size - TRANSFER_OVERHEAD,
        );
        let mut skipped = capacity * frames.start as usize;
        let mut left = size.saturating_sub(skipped);
        let mut parts = parts.iter().map(|part| {
            let start = skipped.min(part.len());
            skipped -= start;
            &part[start..]
        });
        let mut part = &[][..];
        for _ in frames.start..frames.end.min(self.frames_for(size)) {
            let mut room = left.min(capacity);
            left -= room;
            self.frame(AMQP_FRAME, |out| {
                let tag = Binary(&delivery_id.to_be_bytes());
                Composite(
                    TRANSFER,
                    &[
                        &handle,
                        &delivery_id,
                        &tag,
                        &PLAIN_FORMAT,
                        &is_settled,
                        &(left > 0),
                    ],
                )
                .encode(out);
                while room > 0 {
                    if part.is_empty() {
                        part = parts.next().unwrap_or_default();
                    }
                    let (taken, rest) = part.split_at(room.min(part.len()));
                    out.extend_from_slice(taken);
                    (room, part) = (room - taken.len(), rest);
                }
            });
        }
    }

    pub fn settle_received(&mut self, first: u32, last: u32, answer: Answer<'_>) {
        let (descriptor, failure) = match answer {
            Answer::Accepted => (ACCEPTED, None),
            Answer::Released => (RELEASED, None),
            Answer::Rejected(failure) => (REJECTED, Some(failure as &dyn Encode)),
        };
        self.performative(
            DISPOSITION,
            &[
                &true,
                &first,
                &last,
                &true,
                &Composite(descriptor, failure.as_slice()),
            ],
        );
    }

    pub fn settle_sent(&mut self, first: u32, last: u32) {
        self.performative(DISPOSITION, &[&false, &first, &last, &true]);
    }

    pub fn detach(&mut self, handle: u32, is_closed: bool, failure: Option<&Failure>) {
        self.performative(DETACH, &[&handle, &is_closed, &failure]);
    }

    pub fn end(&mut self) {
        self.performative(END, &[]);
    }

    pub fn close(&mut self, failure: Option<&Failure>) {
        self.performative(CLOSE, &[&failure]);
    }

    /// Frames that are to be sent later.
    pub fn prepare(&self, write: impl FnOnce(&mut Sender<'_>)) -> Vec<u8> {
        let mut frames = Vec::new();
        write(&mut Sender {
            output: &mut frames,
            ..*self
        });
        frames
    }

    fn performative(&mut self, descriptor: u64, fields: &[&dyn Encode]) {
        self.frame(AMQP_FRAME, |out| Composite(descriptor, fields).encode(out));
    }

    fn frame(&mut self, kind: u8, fill: impl FnOnce(&mut Vec<u8>)) {
        let (start, [high, low]) = (self.output.len(), self.channel.to_be_bytes());
        self.output
            .extend([0, 0, 0, 0, (HEADER_BYTES / 4) as u8, kind, high, low]);
        fill(self.output);
        let size = (self.output.len() - start) as u32;
        self.output[start..start + 4].copy_from_slice(&size.to_be_bytes());
    }
}

impl Encode for Failure {
    fn encode(&self, out: &mut Vec<u8>) {
        // So that it fits the smallest frame.
        const MAX_CAUSE_BYTES: usize = 400;
        let cause = &self.cause[..self.cause.floor_char_boundary(MAX_CAUSE_BYTES)];
        Composite(ERROR, &[&Symbol(self.condition.symbol()), &cause]).encode(out);
    }
}
