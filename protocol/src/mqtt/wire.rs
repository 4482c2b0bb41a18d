//! Reads and writes the numbers and strings that packets are made of.

use serde::{Deserialize, Serialize};

use super::reason::{Failure, malformed, violation};

pub type PacketId = u16;

const MAX_VARINT_BYTES: usize = 4;
const HAS_MORE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V3_1,
    V3_1_1,
    V5,
}

impl Version {
    /// As RabbitMQ's management API has it.
    pub fn name(self) -> &'static str {
        ["MQTT 3-1", "MQTT 3-1-1", "MQTT 5-0"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Qos {
    #[default]
    AtMostOnce,
    AtLeastOnce,
    ExactlyOnce,
}

impl Qos {
    pub(super) fn in_low_bits(bits: u8) -> Result<Self, Failure> {
        match bits & 0b11 {
            0 => Ok(Self::AtMostOnce),
            1 => Ok(Self::AtLeastOnce),
            2 => Ok(Self::ExactlyOnce),
            _ => malformed("there is no QoS 3"),
        }
    }
}

/// A variable byte integer.
#[derive(Clone, Copy)]
pub struct Varint(pub u32);

impl Varint {
    /// With the number of its bytes. `None` if `input` ends within it.
    pub fn peek(input: &[u8]) -> Result<Option<(Self, usize)>, Failure> {
        let mut value = 0;
        for (index, byte) in input.iter().take(MAX_VARINT_BYTES).enumerate() {
            value |= u32::from(byte & !HAS_MORE) << (7 * index);
            if byte & HAS_MORE == 0 {
                return Ok(Some((Self(value), index + 1)));
            }
        }
        match input.len() < MAX_VARINT_BYTES {
            true => Ok(None),
            false => malformed("a length takes more than 4 bytes"),
        }
    }
}

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn read<T: Field<'a>>(&mut self) -> Result<T, Failure> {
        T::read(self)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Failure> {
        self.0.split_off(..length).map_or_else(truncated, Ok)
    }

    pub fn packet_id(&mut self) -> Result<PacketId, Failure> {
        match self.read()? {
            0 => violation("a packet identifier must not be 0"),
            id => Ok(id),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(self) -> Result<(), Failure> {
        match self.is_empty() {
            true => Ok(()),
            false => malformed("there are bytes after a packet's last field"),
        }
    }
}

fn truncated<T>() -> Result<T, Failure> {
    malformed("a field runs past the end of its packet")
}

pub trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Failure>;
    fn write(self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            fn read(reader: &mut Reader<'_>) -> Result<Self, Failure> {
                reader.take(size_of::<Self>())?.try_into().map(Self::from_be_bytes).or_else(|_| truncated())
            }

            fn write(self, out: &mut Vec<u8>) {
                out.extend(self.to_be_bytes());
            }
        }
    )*};
}

numbers!(u8, u16, u32);

impl Field<'_> for bool {
    fn read(reader: &mut Reader<'_>) -> Result<Self, Failure> {
        match reader.read::<u8>()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => violation("a property that is a flag must be 0 or 1"),
        }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.push(self.into());
    }
}

impl Field<'_> for Varint {
    fn read(reader: &mut Reader<'_>) -> Result<Self, Failure> {
        let (value, length) = Self::peek(reader.0)?.map_or_else(truncated, Ok)?;
        reader.take(length).map(|_| value)
    }

    fn write(self, out: &mut Vec<u8>) {
        let mut rest = self.0;
        while rest >= HAS_MORE.into() {
            out.push(rest as u8 | HAS_MORE);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
}

/// Writing cuts it at 65,535 bytes.
impl<'a> Field<'a> for &'a [u8] {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Failure> {
        let length: u16 = reader.read()?;
        reader.take(length.into())
    }

    fn write(self, out: &mut Vec<u8>) {
        let length = u16::try_from(self.len()).unwrap_or(u16::MAX);
        length.write(out);
        out.extend_from_slice(&self[..length.into()]);
    }
}

impl<'a> Field<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Failure> {
        as_string(reader.read()?)
            .map_or_else(|| malformed("a string must be UTF-8, with no NUL"), Ok)
    }

    fn write(self, out: &mut Vec<u8>) {
        self.as_bytes()[..self.floor_char_boundary(u16::MAX.into())].write(out);
    }
}

/// `None` if MQTT has no such string.
pub fn as_string(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| text.len() <= u16::MAX.into() && !text.contains('\0'))
}
