//! The properties of MQTT 5.

use super::reason::{Failure, malformed, violation};
use super::wire::{Field, Reader, Varint, Version};

const SUBSCRIPTION_ID: u8 = 0x0b;
const USER_PROPERTY: u8 = 0x26;

/// The properties that a client may put in each kind of packet, beside its own.
pub(super) mod allowed {
    pub const CONNECT: &[u8] = &[0x11, 0x15, 0x16, 0x17, 0x19, 0x21, 0x22, 0x27];
    pub const WILL: &[u8] = &[0x01, 0x02, 0x03, 0x08, 0x09, 0x18];
    pub const PUBLISH: &[u8] = &[0x01, 0x02, 0x03, 0x08, 0x09, 0x23];
    pub const ACKNOWLEDGEMENT: &[u8] = &[0x1f];
    pub const SUBSCRIBE: &[u8] = &[super::SUBSCRIPTION_ID];
    pub const UNSUBSCRIBE: &[u8] = &[];
    pub const DISCONNECT: &[u8] = &[0x11, 0x1c, 0x1f];
}

macro_rules! properties {
    ($($id:literal $name:ident: $type:ty,)*) => {
        /// Times are in seconds.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Properties<'a> {
            $(pub $name: Option<$type>,)*
            pub subscription_ids: Vec<u32>,
            /// In order. A name may come more than once.
            pub user: Vec<(&'a str, &'a str)>,
        }

        impl<'a> Properties<'a> {
            fn read_one(&mut self, id: u8, reader: &mut Reader<'a>) -> Result<(), Failure> {
                let is_repeat = match id {
                    $($id => self.$name.replace(reader.read()?).is_some(),)*
                    SUBSCRIPTION_ID => {
                        self.subscription_ids.push(reader.read::<Varint>()?.0);
                        self.subscription_ids.len() > 1
                    }
                    _ => {
                        self.user.push((reader.read()?, reader.read()?));
                        false
                    }
                };
                if is_repeat { violation(format_args!("property {id:#04x} is given twice")) } else { Ok(()) }
            }

            fn write_each(&self, out: &mut Vec<u8>) {
                $(if let Some(value) = self.$name {
                    out.push($id);
                    value.write(out);
                })*
                for id in &self.subscription_ids {
                    out.push(SUBSCRIPTION_ID);
                    Varint(*id).write(out);
                }
                for (name, value) in &self.user {
                    out.push(USER_PROPERTY);
                    name.write(out);
                    value.write(out);
                }
            }
        }
    };
}

properties! {
    0x01 is_payload_text: bool,
    0x02 message_expiry: u32,
    0x03 content_type: &'a str,
    0x08 response_topic: &'a str,
    0x09 correlation_data: &'a [u8],
    0x11 session_expiry: u32,
    0x12 assigned_client_id: &'a str,
    0x15 authentication_method: &'a str,
    0x16 authentication_data: &'a [u8],
    0x17 wants_problem_information: bool,
    0x18 will_delay: u32,
    0x19 wants_response_information: bool,
    0x1c server_reference: &'a str,
    0x1f reason_string: &'a str,
    0x21 receive_maximum: u16,
    0x22 topic_alias_maximum: u16,
    0x23 topic_alias: u16,
    0x27 maximum_packet_size: u32,
}

impl<'a> Properties<'a> {
    pub(super) fn read(
        reader: &mut Reader<'a>,
        version: Version,
        allowed: &[u8],
    ) -> Result<Self, Failure> {
        let mut properties = Self::default();
        if version != Version::V5 {
            return Ok(properties);
        }
        let Varint(length) = reader.read()?;
        let mut reader = Reader(reader.take(length as usize)?);
        while !reader.is_empty() {
            let id = reader.read()?;
            if id != USER_PROPERTY && !allowed.contains(&id) {
                return malformed(format_args!(
                    "property {id:#04x} has no place in this packet"
                ));
            }
            properties.read_one(id, &mut reader)?;
        }
        Ok(properties)
    }

    pub(super) fn write(&self, version: Version, out: &mut Vec<u8>) {
        if version == Version::V5 {
            let mut encoded = Vec::new();
            self.write_each(&mut encoded);
            Varint(encoded.len() as u32).write(out);
            out.extend(encoded);
        }
    }
}
