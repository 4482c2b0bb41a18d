//! The properties of the basic class: a word of flags, then those that are present.

use std::time::Duration;

use super::table::Unchecked;
use super::wire::{Reader, Short, Writer};
use super::{DecodeError, FieldTable};
use crate::MAX_EXPIRY_MILLIS;

const FIRST_FLAG: u16 = 1 << 15;
const UNKNOWN_FLAGS: u16 = 0b11;

macro_rules! properties {
    ($($name:ident: $type:ty $(as $wrapper:ident)?,)*) => {
        /// The short strings need not be text: some clients put raw bytes in a correlation id.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Properties<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> Properties<'a> {
            /// Does not look inside the headers.
            pub fn parse(encoded: &'a [u8]) -> Result<Self, DecodeError> {
                let mut reader = Reader::new(encoded);
                let mut flags: u16 = reader.read()?;
                if flags & UNKNOWN_FLAGS != 0 {
                    return Err(DecodeError::UnknownProperty);
                }
                let mut properties = Self::default();
                $(
                    if flags & FIRST_FLAG != 0 {
                        properties.$name = Some(reader.read()$(.map(|$wrapper(inner)| inner))??);
                    }
                    flags <<= 1;
                )*
                debug_assert_eq!(flags, 0);
                reader.finish().map(|()| properties)
            }

            pub fn encode(&self) -> Vec<u8> {
                let present = [$(self.$name.is_some()),*];
                let flags = (0..).zip(present).map(|(index, is_present)| u16::from(is_present) << (15 - index));
                let mut out = Vec::new();
                let mut writer = Writer::new(&mut out);
                writer.write(flags.sum::<u16>());
                $(
                    if let Some(value) = self.$name$(.map($wrapper))? {
                        writer.write(value);
                    }
                )*
                out
            }
        }
    };
}

properties! {
    content_type: &'a [u8] as Short,
    content_encoding: &'a [u8] as Short,
    headers: FieldTable<'a> as Unchecked,
    delivery_mode: u8,
    priority: u8,
    correlation_id: &'a [u8] as Short,
    reply_to: &'a [u8] as Short,
    expiration: &'a [u8] as Short,
    message_id: &'a [u8] as Short,
    timestamp: u64,
    kind: &'a [u8] as Short,
    user_id: &'a [u8] as Short,
    app_id: &'a [u8] as Short,
    cluster_id: &'a [u8] as Short,
}

impl Properties<'_> {
    /// `None` unless the expiration is a number of milliseconds in range.
    pub fn time_to_live(&self) -> Option<Duration> {
        let millis = str::from_utf8(self.expiration?).ok()?.parse().ok()?;
        (millis <= MAX_EXPIRY_MILLIS).then(|| Duration::from_millis(millis))
    }
}
