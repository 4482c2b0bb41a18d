//! The packets that a client sends after CONNECT. They borrow from the input.

use serde::{Deserialize, Serialize};

use super::properties::{Properties, allowed};
use super::reason::{Failure, Reason, malformed, violation};
use super::wire::{PacketId, Qos, Reader, Varint, Version};

pub(super) const PUBLISH: u8 = 0x30;
pub(super) const IS_DUPLICATE: u8 = 0x08;
pub(super) const IS_RETAINED: u8 = 0x01;

/// One whole packet.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub(super) first_byte: u8,
    pub(super) body: &'a [u8],
    /// With its header.
    pub size: usize,
}

impl<'a> Frame<'a> {
    /// Of the packet at the start of `input`, once its header is there.
    pub fn declared_size(input: &[u8]) -> Option<usize> {
        let (header, body) = lengths(input).ok()??;
        Some(header + body)
    }

    /// `None` until all of it is there.
    pub fn peek(input: &'a [u8], max_size: usize) -> Result<Option<Self>, Failure> {
        let Some((header, body)) = lengths(input)? else {
            return Ok(None);
        };
        let size = header + body;
        if size > max_size {
            return Err(Reason::PacketTooLarge.because(format_args!(
                "a packet of {size} bytes is larger than the limit of {max_size}"
            )));
        }
        Ok(input.get(header..size).map(|body| Self {
            first_byte: input[0],
            body,
            size,
        }))
    }
}

fn lengths(input: &[u8]) -> Result<Option<(usize, usize)>, Failure> {
    let length = Varint::peek(input.get(1..).unwrap_or_default())?;
    Ok(length.map(|(Varint(body), bytes)| (1 + bytes, body as usize)))
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Publish<'a> {
    pub topic: &'a str,
    pub qos: Qos,
    /// 0 at QoS 0.
    pub id: PacketId,
    pub is_duplicate: bool,
    pub is_retained: bool,
    pub properties: Properties<'a>,
    pub payload: &'a [u8],
}

/// Stored by field name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubscriptionOptions {
    pub qos: Qos,
    /// It is not sent what it has published itself.
    pub is_no_local: bool,
    pub retains_as_published: bool,
    pub retain_handling: RetainHandling,
    pub id: Option<u32>,
}

/// When a SUBSCRIBE brings the retained messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RetainHandling {
    #[default]
    Always,
    IfNew,
    Never,
}

impl SubscriptionOptions {
    pub fn wants_retained(&self, is_new: bool) -> bool {
        match self.retain_handling {
            RetainHandling::Always => true,
            RetainHandling::IfNew => is_new,
            RetainHandling::Never => false,
        }
    }

    fn parse(bits: u8, version: Version, id: Option<u32>) -> Result<Self, Failure> {
        let reserved = if version == Version::V5 { 0xc0 } else { 0xfc };
        let retain_handling = match bits >> 4 {
            _ if bits & reserved != 0 => {
                return malformed("a subscription's options have a reserved bit");
            }
            0 => RetainHandling::Always,
            1 => RetainHandling::IfNew,
            2 => RetainHandling::Never,
            _ => return violation("Retain Handling must be 0, 1 or 2"),
        };
        Ok(Self {
            qos: Qos::in_low_bits(bits)?,
            is_no_local: bits & 0x04 != 0,
            retains_as_published: bits & 0x08 != 0,
            retain_handling,
            id,
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Incoming<'a> {
    Publish(Box<Publish<'a>>),
    PubAck(PacketId),
    PubRec {
        id: PacketId,
        is_refused: bool,
    },
    PubRel(PacketId),
    PubComp(PacketId),
    Subscribe(PacketId, Vec<(&'a str, SubscriptionOptions)>),
    Unsubscribe(PacketId, Vec<&'a str>),
    PingReq,
    Disconnect {
        discards_will: bool,
        session_expiry: Option<u32>,
    },
}

impl<'a> Incoming<'a> {
    pub fn parse(frame: Frame<'a>, version: Version) -> Result<Self, Failure> {
        let mut body = Reader(frame.body);
        let reader = &mut body;
        // MQTT 3.1 flags any packet that it sends again.
        let ignored = if version == Version::V3_1 {
            IS_DUPLICATE
        } else {
            0
        };
        let packet = match frame.first_byte & !ignored {
            first if first & 0xf0 == PUBLISH => {
                Self::Publish(read_publish(reader, frame.first_byte, version)?.into())
            }
            0x40 => Self::PubAck(read_acknowledgement(reader, version)?.0),
            0x50 => read_acknowledgement(reader, version)
                .map(|(id, is_refused)| Self::PubRec { id, is_refused })?,
            0x62 => Self::PubRel(read_acknowledgement(reader, version)?.0),
            0x70 => Self::PubComp(read_acknowledgement(reader, version)?.0),
            0x82 => read_subscribe(reader, version)?,
            0xa2 => {
                let id = reader.packet_id()?;
                Properties::read(reader, version, allowed::UNSUBSCRIBE)?;
                Self::Unsubscribe(id, read_filters(reader, Reader::read)?)
            }
            0xc0 => Self::PingReq,
            0xe0 => {
                let (reason, properties) = read_reason(reader, version, allowed::DISCONNECT)?;
                Self::Disconnect {
                    discards_will: reason == Reason::Success as u8,
                    session_expiry: properties.session_expiry,
                }
            }
            first => {
                return violation(format_args!(
                    "a client that is connected cannot send a packet that starts with {first:#04x}"
                ));
            }
        };
        body.finish().map(|()| packet)
    }
}

fn read_publish<'a>(
    reader: &mut Reader<'a>,
    flags: u8,
    version: Version,
) -> Result<Publish<'a>, Failure> {
    let qos = Qos::in_low_bits(flags >> 1)?;
    Ok(Publish {
        qos,
        is_duplicate: flags & IS_DUPLICATE != 0,
        is_retained: flags & IS_RETAINED != 0,
        topic: reader.read()?,
        id: if qos == Qos::AtMostOnce {
            0
        } else {
            reader.packet_id()?
        },
        properties: Properties::read(reader, version, allowed::PUBLISH)?,
        payload: std::mem::take(&mut reader.0),
    })
}

/// Also returns whether its reason is an error.
fn read_acknowledgement(
    reader: &mut Reader<'_>,
    version: Version,
) -> Result<(PacketId, bool), Failure> {
    let id = reader.packet_id()?;
    let (reason, _) = read_reason(reader, version, allowed::ACKNOWLEDGEMENT)?;
    Ok((id, reason >= Reason::UnspecifiedError as u8))
}

/// A packet may end before either.
fn read_reason<'a>(
    reader: &mut Reader<'a>,
    version: Version,
    allowed: &[u8],
) -> Result<(u8, Properties<'a>), Failure> {
    let reason = if version == Version::V5 && !reader.is_empty() {
        reader.read()?
    } else {
        Reason::Success as u8
    };
    let properties = (!reader.is_empty()).then(|| Properties::read(reader, version, allowed));
    Ok((reason, properties.transpose()?.unwrap_or_default()))
}

fn read_subscribe<'a>(reader: &mut Reader<'a>, version: Version) -> Result<Incoming<'a>, Failure> {
    let id = reader.packet_id()?;
    let subscription_id = Properties::read(reader, version, allowed::SUBSCRIBE)?
        .subscription_ids
        .pop();
    if subscription_id == Some(0) {
        return violation("a Subscription Identifier must not be 0");
    }
    let read = |reader: &mut Reader<'a>| {
        Ok((
            reader.read()?,
            SubscriptionOptions::parse(reader.read()?, version, subscription_id)?,
        ))
    };
    Ok(Incoming::Subscribe(id, read_filters(reader, read)?))
}

fn read_filters<'a, T>(
    reader: &mut Reader<'a>,
    read: impl Fn(&mut Reader<'a>) -> Result<T, Failure>,
) -> Result<Vec<T>, Failure> {
    if reader.is_empty() {
        return violation("the packet must have a topic filter");
    }
    std::iter::from_fn(|| (!reader.is_empty()).then(|| read(reader))).collect()
}
