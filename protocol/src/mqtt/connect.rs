//! CONNECT, which says what version the other packets have.

use super::incoming::{Frame, Publish};
use super::properties::{Properties, allowed};
use super::reason::{Failure, Reason, malformed, violation};
use super::wire::{Qos, Reader, Version};

const CONNECT: u8 = 0x10;

const RESERVED: u8 = 0x01;
const CLEAN_START: u8 = 0x02;
const HAS_WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const RETAINS_WILL: u8 = 0x20;
const HAS_PASSWORD: u8 = 0x40;
const HAS_USER: u8 = 0x80;

/// It has no `Debug`, for the sake of the password.
pub struct Connect<'a> {
    pub version: Version,
    pub client_id: &'a str,
    pub is_clean_start: bool,
    /// In seconds; 0 for none.
    pub keep_alive: u16,
    pub user: Option<&'a str>,
    pub password: Option<&'a [u8]>,
    pub will: Option<Will<'a>>,
    pub properties: Properties<'a>,
}

pub type Will<'a> = Publish<'a>;

impl<'a> Connect<'a> {
    /// Lets a stranger be sent away at its first byte.
    pub fn check_start(input: &[u8]) -> Result<(), Failure> {
        match input.first() {
            None | Some(&CONNECT) => Ok(()),
            Some(_) => violation("the first packet must be MQTT's CONNECT"),
        }
    }

    /// So that a CONNECT which is wrong further on is refused in the client's own version.
    pub fn version_in(frame: Frame<'_>) -> Result<Version, Failure> {
        read_version(&mut Reader(frame.body))
    }

    pub fn parse(frame: Frame<'a>) -> Result<Self, Failure> {
        Self::check_start(&[frame.first_byte])?;
        let mut reader = Reader(frame.body);
        let version = read_version(&mut reader)?;
        let flags: u8 = reader.read()?;
        let has = |flag| flags & flag != 0;
        if has(RESERVED) || (!has(HAS_WILL) && has(WILL_QOS | RETAINS_WILL)) {
            return malformed(
                "CONNECT sets a reserved flag, or sets Will QoS or Will Retain without a will",
            );
        }
        let keep_alive = reader.read()?;
        let properties = Properties::read(&mut reader, version, allowed::CONNECT)?;
        if properties.receive_maximum == Some(0) || properties.maximum_packet_size == Some(0) {
            return violation("Receive Maximum and Maximum Packet Size must not be 0");
        }
        let client_id = reader.read()?;
        let will = has(HAS_WILL)
            .then(|| read_will(&mut reader, version, flags))
            .transpose()?;
        let user = has(HAS_USER).then(|| reader.read()).transpose()?;
        let password = has(HAS_PASSWORD).then(|| reader.read()).transpose()?;
        reader.finish()?;
        Ok(Self {
            version,
            client_id,
            is_clean_start: has(CLEAN_START),
            keep_alive,
            user,
            password,
            will,
            properties,
        })
    }
}

fn read_version(reader: &mut Reader<'_>) -> Result<Version, Failure> {
    const FROM_BRIDGE: u8 = 0x80;
    // Mosquitto's bridges set the high bit, and try again without it when they are refused.
    match (reader.read::<&str>()?, reader.read::<u8>()?) {
        ("MQIsdp", 3) => Ok(Version::V3_1),
        ("MQTT", 4) => Ok(Version::V3_1_1),
        ("MQTT", 5) => Ok(Version::V5),
        ("MQTT" | "MQIsdp", level) => Err(Reason::UnsupportedProtocolVersion.because(
            match level & FROM_BRIDGE {
                0 => "the supported MQTT versions are 3.1, 3.1.1 and 5",
                _ => "bridge mode is not supported; connect the bridge as an ordinary client",
            },
        )),
        _ => violation("the protocol's name must be MQTT"),
    }
}

fn read_will<'a>(
    reader: &mut Reader<'a>,
    version: Version,
    flags: u8,
) -> Result<Will<'a>, Failure> {
    Ok(Will {
        qos: Qos::in_low_bits(flags >> WILL_QOS.trailing_zeros())?,
        is_retained: flags & RETAINS_WILL != 0,
        properties: Properties::read(reader, version, allowed::WILL)?,
        topic: reader.read()?,
        payload: reader.read()?,
        ..Will::default()
    })
}
