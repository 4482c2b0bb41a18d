//! The frames of channels that wait for an earlier answer. They are set aside, so that the other channels go on.

use std::collections::{BTreeMap, VecDeque};

use postern_protocol::amqp::frame::{Frame, Kind};

/// For all channels together. Beyond it, the whole connection waits.
const MAX_BYTES: usize = 64 << 10;
/// What a frame takes beside its payload.
const FRAME_BYTES: usize = 48;

pub struct ParkedFrame {
    kind: Kind,
    channel: u16,
    payload: Vec<u8>,
}

impl ParkedFrame {
    pub fn frame(&self) -> Frame<'_> {
        Frame {
            kind: self.kind,
            channel: self.channel,
            payload: &self.payload,
        }
    }
}

#[derive(Default)]
pub struct Parked {
    /// None is empty.
    by_channel: BTreeMap<u16, VecDeque<ParkedFrame>>,
    bytes: usize,
}

impl Parked {
    pub fn is_empty(&self) -> bool {
        self.by_channel.is_empty()
    }

    pub fn has(&self, channel: u16) -> bool {
        self.by_channel.contains_key(&channel)
    }

    pub fn channels(&self) -> Vec<u16> {
        self.by_channel.keys().copied().collect()
    }

    /// Returns false if there is no room.
    pub fn push(
        &mut self,
        Frame {
            kind,
            channel,
            payload,
        }: Frame<'_>,
    ) -> bool {
        let bytes = self.bytes + FRAME_BYTES + payload.len();
        if bytes <= MAX_BYTES {
            self.bytes = bytes;
            let frames = self.by_channel.entry(channel).or_default();
            frames.push_back(ParkedFrame {
                kind,
                channel,
                payload: payload.to_vec(),
            });
        }
        bytes <= MAX_BYTES
    }

    pub fn pop(&mut self, channel: u16) -> Option<ParkedFrame> {
        let frames = self.by_channel.get_mut(&channel)?;
        let first = frames.pop_front()?;
        if frames.is_empty() {
            self.by_channel.remove(&channel);
        }
        self.bytes -= FRAME_BYTES + first.payload.len();
        Some(first)
    }

    pub fn put_back(&mut self, first: ParkedFrame) {
        self.bytes += FRAME_BYTES + first.payload.len();
        self.by_channel
            .entry(first.channel)
            .or_default()
            .push_front(first);
    }
}
