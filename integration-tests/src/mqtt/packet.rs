//! Builds and reads packets.

pub const CONNACK: u8 = 0x20;
pub const PUBLISH: u8 = 0x30;
pub const PUBACK: u8 = 0x40;
pub const PUBREC: u8 = 0x50;
pub const PUBREL: u8 = 0x62;
pub const PUBCOMP: u8 = 0x70;
pub const SUBACK: u8 = 0x90;
pub const PINGREQ: u8 = 0xc0;
pub const PINGRESP: u8 = 0xd0;
pub const DISCONNECT: u8 = 0xe0;

#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    pub first_byte: u8,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct Hello<'a> {
    pub id: &'a str,
    /// It resumes its session, and keeps it for an hour.
    pub is_lasting: bool,
    pub keep_alive: u16,
    /// The topic and the payload of one that is retained, at QoS 1.
    pub will: Option<(&'a str, &'a str)>,
    /// The will has QoS 2, not 1.
    pub is_will_exact: bool,
    /// Also the password. `None` is guest.
    pub user: Option<&'a str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publish {
    pub topic: String,
    pub payload: Vec<u8>,
    pub qos: u8,
    pub id: u16,
    pub is_duplicate: bool,
    pub is_retained: bool,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// With the number of its bytes.
fn varint(input: &[u8]) -> Option<(usize, usize)> {
    let length = 1 + input.iter().position(|byte| *byte < 0x80)?;
    Some((
        input[..length]
            .iter()
            .rev()
            .fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)),
        length,
    ))
}

impl Packet {
    pub fn new(first_byte: u8, fields: &[&[u8]]) -> Self {
        Self {
            first_byte,
            body: fields.concat(),
        }
    }

    /// As guest.
    pub fn connect(hello: Hello<'_>) -> Self {
        let will_flags = if hello.is_will_exact { 0x34 } else { 0x2c };
        let flags =
            0xc0 | if hello.is_lasting { 0 } else { 0x02 } | hello.will.map_or(0, |_| will_flags);
        let expiry = if hello.is_lasting { 3600_u32 } else { 0 }.to_be_bytes();
        let will = hello
            .will
            .map(|(topic, payload)| [vec![0], string(topic), string(payload)].concat());
        let (start, login) = (
            string("MQTT"),
            string(hello.user.unwrap_or("guest")).repeat(2),
        );
        Self::new(
            0x10,
            &[
                &start,
                &[5, flags],
                &hello.keep_alive.to_be_bytes(),
                &[5, 0x11],
                &expiry,
                &string(hello.id),
                &will.unwrap_or_default(),
                &login,
            ],
        )
    }

    pub fn subscribe(filter: &str, qos: u8) -> Self {
        Self::new(0x82, &[&[0, 1, 0], &string(filter), &[qos]])
    }

    pub fn about(first_byte: u8, id: u16) -> Self {
        Self::new(first_byte, &[&id.to_be_bytes()])
    }

    pub fn id(&self) -> u16 {
        u16::from_be_bytes([self.body[0], self.body[1]])
    }

    pub fn encoded(&self) -> Vec<u8> {
        let (mut bytes, mut rest) = (vec![self.first_byte], self.body.len());
        while rest >= 0x80 {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        [&bytes, &[rest as u8][..], &self.body].concat()
    }

    /// Of the packet at the start of `input`, once its header is there.
    pub fn length(input: &[u8]) -> Option<usize> {
        varint(input.get(1..)?).map(|(body, header)| 1 + header + body)
    }

    pub fn decode(whole: &[u8]) -> Self {
        Self::new(whole[0], &[&whole[1 + varint(&whole[1..]).unwrap().1..]])
    }

    pub fn as_publish(&self) -> Option<Publish> {
        (self.first_byte & 0xf0 == PUBLISH).then_some(())?;
        let (topic, rest) = self.body[2..].split_at(self.id().into());
        let qos = self.first_byte >> 1 & 3;
        let (id, rest) = rest.split_at(if qos == 0 { 0 } else { 2 });
        let (properties, header) = varint(rest)?;
        Some(Publish {
            topic: String::from_utf8(topic.to_vec()).unwrap(),
            payload: rest[header + properties..].to_vec(),
            qos,
            id: id.try_into().map_or(0, u16::from_be_bytes),
            is_duplicate: self.first_byte & 0x08 != 0,
            is_retained: self.first_byte & 0x01 != 0,
        })
    }
}

impl Publish {
    pub fn new(topic: &str, payload: impl Into<Vec<u8>>, qos: u8) -> Self {
        Self {
            topic: topic.into(),
            payload: payload.into(),
            qos,
            id: qos.min(1).into(),
            ..Self::default()
        }
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.payload).unwrap()
    }

    pub fn packet(&self) -> Packet {
        let flags = u8::from(self.is_duplicate) << 3 | self.qos << 1 | u8::from(self.is_retained);
        let id = &self.id.to_be_bytes()[..if self.qos == 0 { 0 } else { 2 }];
        Packet::new(
            PUBLISH | flags,
            &[&string(&self.topic), id, &[0], &self.payload],
        )
    }
}
