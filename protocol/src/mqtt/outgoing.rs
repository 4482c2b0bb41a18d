//! The packets that a server sends.

use super::incoming::{IS_DUPLICATE, IS_RETAINED, PUBLISH, Publish};
use super::properties::Properties;
use super::reason::{Failure, Reason};
use super::wire::{Field, PacketId, Qos, Varint, Version};

const CONNACK: u8 = 0x20;
const SUBACK: u8 = 0x90;
const UNSUBACK: u8 = 0xb0;
const PINGRESP: u8 = 0xd0;
const DISCONNECT: u8 = 0xe0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acknowledgement {
    PubAck = 0x40,
    PubRec = 0x50,
    PubRel = 0x62,
    PubComp = 0x70,
}

pub struct Sender<'a> {
    pub output: &'a mut Vec<u8>,
    pub version: Version,
    /// The largest packet that the client takes.
    pub max_size: usize,
}

impl Sender<'_> {
    pub fn accept(&mut self, is_session_present: bool, properties: &Properties<'_>) {
        let mut body = vec![
            (is_session_present && self.version != Version::V3_1).into(),
            Reason::Success as u8,
        ];
        properties.write(self.version, &mut body);
        self.packet(CONNACK, &body);
    }

    pub fn refuse(&mut self, failure: &Failure) {
        if self.version == Version::V5 {
            self.explained(CONNACK, &[0, failure.reason as u8], &failure.cause);
        } else if let Some(code) = failure.reason.as_return_code() {
            self.packet(CONNACK, &[0, code]);
        }
    }

    /// Before MQTT 5, a server closes without a word.
    pub fn disconnect(&mut self, failure: &Failure) {
        if self.version == Version::V5 {
            self.explained(DISCONNECT, &[failure.reason as u8], &failure.cause);
        }
    }

    pub fn acknowledge(&mut self, kind: Acknowledgement, id: PacketId, reason: Reason) {
        let [high, low] = id.to_be_bytes();
        match self.version == Version::V5 && reason != Reason::Success {
            true => self.packet(kind as u8, &[high, low, reason as u8]),
            false => self.packet(kind as u8, &[high, low]),
        }
    }

    /// Only MQTT 5 has it.
    pub fn refuse_publish(
        &mut self,
        kind: Acknowledgement,
        id: PacketId,
        reason: Reason,
        cause: &str,
    ) {
        let [high, low] = id.to_be_bytes();
        self.explained(kind as u8, &[high, low, reason as u8], cause);
    }

    pub fn suback(&mut self, id: PacketId, reasons: &[Reason]) {
        let has_one_error_code = self.version != Version::V5;
        let code = |reason: &Reason| {
            if has_one_error_code && reason.is_error() {
                Reason::UnspecifiedError
            } else {
                *reason
            }
        };
        self.list(SUBACK, id, reasons.iter().map(code));
    }

    pub fn unsuback(&mut self, id: PacketId, reasons: &[Reason]) {
        let reasons = if self.version == Version::V5 {
            reasons
        } else {
            &[]
        };
        self.list(UNSUBACK, id, reasons.iter().copied());
    }

    pub fn pingresp(&mut self) {
        self.packet(PINGRESP, &[]);
    }

    /// Writes all of it but the payload, unless the client would not take it. Returns whether it has.
    pub fn begin_publish(&mut self, publish: &Publish<'_>) -> bool {
        let mut header = Vec::with_capacity(publish.topic.len() + 8);
        publish.topic.write(&mut header);
        if publish.qos != Qos::AtMostOnce {
            publish.id.write(&mut header);
        }
        publish.properties.write(self.version, &mut header);
        let flags = (IS_DUPLICATE * u8::from(publish.is_duplicate))
            | ((publish.qos as u8) << 1)
            | (IS_RETAINED * u8::from(publish.is_retained));
        self.begin(PUBLISH | flags, &header, publish.payload.len())
    }

    fn list(&mut self, first_byte: u8, id: PacketId, reasons: impl Iterator<Item = Reason>) {
        let mut body = id.to_be_bytes().to_vec();
        Properties::default().write(self.version, &mut body);
        body.extend(reasons.map(|reason| reason as u8));
        self.packet(first_byte, &body);
    }

    /// The cause is left out if it is empty, or makes the packet too large.
    fn explained(&mut self, first_byte: u8, fields: &[u8], cause: &str) {
        let cause = cause.replace('\0', "");
        for reason_string in [Some(cause.as_str()).filter(|cause| !cause.is_empty()), None] {
            let mut body = fields.to_vec();
            Properties {
                reason_string,
                ..Properties::default()
            }
            .write(self.version, &mut body);
            if self.begin(first_byte, &body, 0) {
                return;
            }
        }
    }

    fn packet(&mut self, first_byte: u8, body: &[u8]) {
        self.begin(first_byte, body, 0);
    }

    fn begin(&mut self, first_byte: u8, start: &[u8], bytes_to_follow: usize) -> bool {
        let before = self.output.len();
        self.output.push(first_byte);
        Varint((start.len() + bytes_to_follow) as u32).write(self.output);
        self.output.extend_from_slice(start);
        let fits = self.output.len() - before + bytes_to_follow <= self.max_size;
        if !fits {
            self.output.truncate(before);
        }
        fits
    }
}
