//! One message, in the single buffer that is forwarded, stored and delivered without re-encoding.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | format version |
//! | 1 | flags: 1 the body is JSON, 2 this may be a second copy, 4 published over AMQP, 8 has been a dead letter |
//! | 1 | encoding of the headers: 0 none, 1 JSON, 2 MessagePack, 3 no headers but the sections of AMQP 1.0 |
//! | 16, 8 | id, creation time |
//! | 4 each | where the first six of the next fields end |
//! | | exchange name, routing key, other routing keys, handling, AMQP properties, headers, body |
//!
//! All before the body is the `properties` column of a stored message, which the SQL views read too. Numbers are
//! big-endian. A message has the headers in its AMQP properties and the JSON or MessagePack ones; of two with one
//! name, the first counts. The handling may be followed by the ids of masking rules, 8 bytes each.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::amqp::Properties;
use crate::encoding::{Encoding, Raw};
use crate::{Handling, MessageId, Table, Timestamp};

const FORMAT_VERSION: u8 = 1;
const FLAGS_AT: usize = 1;
const JSON_BODY: u8 = 1;
const SECOND_COPY: u8 = 2;
const FROM_AMQP: u8 = 4;
const HAS_DIED: u8 = 8;
const HEADER_ENCODING_AT: usize = 2;
const SECTIONS: u8 = 3;
const ID_AT: usize = MessageId::AT;
const CREATED_AT: usize = 19;
const ENDS_AT: usize = 27;
const FIXED_LEN: usize = 51;

#[derive(Clone, Copy)]
enum Part {
    Exchange,
    RoutingKey,
    OtherKeys,
    Handling,
    BasicProperties,
    Headers,
}

/// The parts of a message, borrowed from wherever they are.
#[derive(Clone, Copy, Default)]
pub struct Draft<'a> {
    pub exchange: &'a str,
    pub routing_key: &'a str,
    /// The keys from `CC` and `BCC`, each after a byte that gives its length.
    pub other_keys: &'a [u8],
    pub handling: Handling,
    /// Encoded [`Properties`], or nothing.
    pub basic_properties: &'a [u8],
    pub headers: Option<Raw<'a>>,
    /// What makes the body a message of AMQP 1.0 again. It counts only without `headers`.
    pub sections: Option<&'a [u8]>,
    pub body: &'a [u8],
    /// The body has been checked to be JSON, so no delivery need check it again.
    pub body_is_json: bool,
    /// AMQP consumers get its properties as they are, with none filled in.
    pub is_from_amqp: bool,
    /// Its `x-death` header is the broker's own work.
    pub has_died: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message is damaged, or was written by a newer version of Postern")]
pub struct MalformedMessage;

/// Names a large body that the database keeps once, for all the rows that hold its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyKey {
    pub origin: u64,
    pub number: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "Bytes")]
pub struct Message(Bytes, Option<Box<BodyKey>>);

impl Message {
    /// Copies the draft, so that a queued message never pins a connection's read buffer.
    pub fn new(id: MessageId, created_at: Timestamp, draft: Draft<'_>) -> Self {
        Self::under_rules(id, created_at, draft, &[])
    }

    fn under_rules(id: MessageId, created_at: Timestamp, draft: Draft<'_>, rules: &[u64]) -> Self {
        let headers = draft
            .headers
            .map(Raw::bytes)
            .or(draft.sections)
            .unwrap_or_default();
        let header_encoding = match draft.headers.map(Raw::encoding) {
            None => draft.sections.map_or(0, |_| SECTIONS),
            Some(Encoding::Json) => 1,
            Some(Encoding::MessagePack) => 2,
        };
        let fields = [
            draft.exchange.as_bytes(),
            draft.routing_key.as_bytes(),
            draft.other_keys,
            &draft.handling.encode_with(rules),
            draft.basic_properties,
            headers,
        ];
        let flags = JSON_BODY * u8::from(draft.body_is_json)
            + FROM_AMQP * u8::from(draft.is_from_amqp)
            + HAS_DIED * u8::from(draft.has_died);
        let size =
            FIXED_LEN + fields.iter().map(|field| field.len()).sum::<usize>() + draft.body.len();
        let mut buffer = Vec::with_capacity(size);
        buffer.extend_from_slice(&[FORMAT_VERSION, flags, header_encoding]);
        buffer.extend_from_slice(&id.0.to_be_bytes());
        buffer.extend_from_slice(&created_at.0.to_be_bytes());
        let mut end = FIXED_LEN;
        for field in fields {
            end += field.len();
            buffer.extend_from_slice(&(end as u32).to_be_bytes());
        }
        for field in fields {
            buffer.extend_from_slice(field);
        }
        buffer.extend_from_slice(draft.body);
        Self(buffer.into(), None)
    }

    pub fn from_stored(properties: &[u8], body: &[u8]) -> Result<Self, MalformedMessage> {
        Self::try_from(Bytes::from([properties, body].concat()))
    }

    /// For a message whose body is stored under `key`, by a row that stays until the message is stored again.
    pub fn with_stored_body(self, key: BodyKey) -> Self {
        Self(self.0, Some(key.into()))
    }

    pub fn stored_body(&self) -> Option<BodyKey> {
        self.1.as_deref().copied()
    }

    pub fn id(&self) -> MessageId {
        MessageId(u128::from_be_bytes(self.array_at(ID_AT)))
    }

    /// A delayed message can be cancelled by it.
    pub fn id_if_delayed(&self) -> Option<MessageId> {
        (!self.handling().delay.is_zero()).then(|| self.id())
    }

    pub fn created_at(&self) -> Timestamp {
        Timestamp(u64::from_be_bytes(self.array_at(CREATED_AT)))
    }

    pub fn exchange(&self) -> &str {
        str::from_utf8(self.part(Part::Exchange)).unwrap_or_default()
    }

    pub fn routing_key(&self) -> &str {
        str::from_utf8(self.part(Part::RoutingKey)).unwrap_or_default()
    }

    /// The keys that the message is routed by as well.
    pub fn other_keys(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.part(Part::OtherKeys);
        std::iter::from_fn(move || {
            let length = *rest.split_off_first()?;
            str::from_utf8(rest.split_off(..usize::from(length))?).ok()
        })
    }

    pub fn handling(&self) -> Handling {
        Handling::decode(self.part(Part::Handling))
    }

    /// The ids of the masking rules that covered it where it has been moved from.
    pub fn masking_rules(&self) -> Vec<u64> {
        Handling::rules_after(self.part(Part::Handling))
    }

    /// When its delay ends, or else when it was created.
    pub fn due_at(&self) -> Timestamp {
        self.created_at().plus(self.handling().delay)
    }

    /// When it expires, if that does not depend on when it becomes ready.
    pub fn fixed_expiry(&self) -> Option<Timestamp> {
        let time_to_live = || self.basic_properties().time_to_live();
        let ttl = self.handling().ages_while_delayed.then(time_to_live)??;
        Some(self.created_at().plus(ttl))
    }

    pub fn basic_properties(&self) -> Properties<'_> {
        Properties::parse(self.part(Part::BasicProperties)).unwrap_or_default()
    }

    pub fn is_from_amqp(&self) -> bool {
        self.has_flag(FROM_AMQP)
    }

    /// The JSON or MessagePack headers, as their publisher encoded them.
    pub fn raw_headers(&self) -> Option<Raw<'_>> {
        let encoding = match self.0[HEADER_ENCODING_AT] {
            1 => Encoding::Json,
            2 => Encoding::MessagePack,
            _ => return None,
        };
        Some(Raw::trusted(encoding, self.part(Part::Headers)))
    }

    pub(crate) fn sections(&self) -> Option<&[u8]> {
        (self.0[HEADER_ENCODING_AT] == SECTIONS).then(|| self.part(Part::Headers))
    }

    pub fn headers(&self) -> Table {
        let mut headers = self.own_headers();
        headers.append(&mut self.amqp_headers());
        headers
    }

    pub(crate) fn header_bytes(&self) -> usize {
        self.part(Part::BasicProperties).len() + self.part(Part::Headers).len()
    }

    /// Counts the bytes that could open a table or an array, which is far quicker than parsing.
    pub(crate) fn most_header_levels(&self) -> usize {
        let properties = self.part(Part::BasicProperties);
        let in_amqp = properties.iter().filter(|byte| matches!(byte, b'F' | b'A'));
        let opens = |byte: &&u8| matches!(byte, b'{' | b'[' | 0x80..=0x9f | 0xdc..=0xdf);
        1 + in_amqp.count() + self.part(Part::Headers).iter().filter(opens).count()
    }

    /// The JSON or MessagePack headers, decoded.
    pub(crate) fn own_headers(&self) -> Table {
        let headers = self.raw_headers().and_then(Raw::to_table);
        headers.unwrap_or_default()
    }

    pub(crate) fn amqp_headers(&self) -> Table {
        let encoded = self.basic_properties().headers.unwrap_or_default();
        encoded.to_table().unwrap_or_default()
    }

    pub fn properties(&self) -> &[u8] {
        &self.0[..self.end_of(Part::Headers as usize)]
    }

    pub fn body(&self) -> &[u8] {
        &self.0[self.end_of(Part::Headers as usize)..]
    }

    /// The body as a JSON value, if it is one.
    pub fn json_body(&self) -> Option<Raw<'_>> {
        if self.has_flag(JSON_BODY) {
            Some(Raw::trusted(Encoding::Json, self.body()))
        } else {
            Raw::parse(Encoding::Json, self.body()).ok()
        }
    }

    /// Properties and body together.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether it has been a dead letter.
    pub fn has_died(&self) -> bool {
        self.has_flag(HAS_DIED)
    }

    /// Properties and body together, in bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn draft(&self) -> Draft<'_> {
        Draft {
            exchange: self.exchange(),
            routing_key: self.routing_key(),
            other_keys: self.part(Part::OtherKeys),
            handling: self.handling(),
            basic_properties: self.part(Part::BasicProperties),
            headers: self.raw_headers(),
            sections: self.sections(),
            body: self.body(),
            body_is_json: self.has_flag(JSON_BODY),
            is_from_amqp: self.is_from_amqp(),
            has_died: self.has_flag(HAS_DIED),
        }
    }

    /// The same message with other properties.
    pub(crate) fn redrafted(&self, draft: Draft<'_>) -> Self {
        self.rebuilt(draft, &self.masking_rules(), self.0[FLAGS_AT])
    }

    /// These replace the [rules](Self::masking_rules) that it had.
    pub fn covered_by(&self, rules: &[u64]) -> Self {
        self.rebuilt(self.draft(), rules, self.0[FLAGS_AT])
    }

    /// For a move to another vhost, where the names in its history are those of other queues.
    pub fn with_foreign_history(&self) -> Self {
        let draft = Draft {
            has_died: false,
            ..self.draft()
        };
        self.rebuilt(draft, &self.masking_rules(), self.0[FLAGS_AT] & !HAS_DIED)
    }

    fn rebuilt(&self, draft: Draft<'_>, rules: &[u64], flags: u8) -> Self {
        let draft = Draft {
            body: self.body(),
            ..draft
        };
        let new = Self::under_rules(self.id(), self.created_at(), draft, rules);
        Self(new.0, self.1.clone()).with_flags(flags)
    }

    /// For a move, which neither delays it again nor checks its key. What is `None` stays as it is.
    pub fn readdressed(&self, exchange: Option<&str>, routing_key: Option<&str>) -> Self {
        let mut draft = self.draft();
        draft.exchange = exchange.unwrap_or(draft.exchange);
        draft.handling = Handling::default();
        if let Some(key) = routing_key {
            draft.routing_key = key;
            draft.other_keys = &[];
        }
        self.redrafted(draft)
    }

    /// For sending again when it is not known whether the first copy was stored.
    pub fn as_second_copy(&self) -> Self {
        self.clone().with_flags(SECOND_COPY)
    }

    pub fn may_be_second_copy(&self) -> bool {
        self.has_flag(SECOND_COPY)
    }

    fn with_flags(self, flags: u8) -> Self {
        if self.has_flag(flags) {
            return self;
        }
        let mut bytes = Vec::from(self.0);
        bytes[FLAGS_AT] |= flags;
        Self(bytes.into(), self.1)
    }

    fn has_flag(&self, flag: u8) -> bool {
        self.0[FLAGS_AT] & flag == flag
    }

    fn part(&self, part: Part) -> &[u8] {
        let before = (part as usize).checked_sub(1);
        let start = before.map_or(FIXED_LEN, |before| self.end_of(before));
        &self.0[start..self.end_of(part as usize)]
    }

    fn end_of(&self, field: usize) -> usize {
        u32::from_be_bytes(self.array_at(ENDS_AT + 4 * field)) as usize
    }

    fn array_at<const N: usize>(&self, offset: usize) -> [u8; N] {
        let mut array = [0; N];
        array.copy_from_slice(&self.0[offset..offset + N]);
        array
    }
}

impl TryFrom<Bytes> for Message {
    type Error = MalformedMessage;

    fn try_from(bytes: Bytes) -> Result<Self, MalformedMessage> {
        let message = Self(bytes, None);
        if message.size() < FIXED_LEN || message.0[0] != FORMAT_VERSION {
            return Err(MalformedMessage);
        }
        let ends = (0..=Part::Headers as usize).map(|part| message.end_of(part));
        let bounds = [FIXED_LEN].into_iter().chain(ends).chain([message.size()]);
        let is_sound = bounds.is_sorted();
        is_sound.then_some(message).ok_or(MalformedMessage)
    }
}

impl From<Message> for Bytes {
    fn from(message: Message) -> Self {
        message.0
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Message {}

/// Leaves out the contents, which must never reach a log.
impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Message({}, {} bytes)", self.id(), self.size())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_format_is_stable() {
        let headers = Raw::parse(Encoding::Json, b"{\"a\":1}").unwrap();
        let draft = Draft {
            exchange: "e",
            routing_key: "rk",
            headers: Some(headers),
            body: b"7",
            other_keys: b"\x02cc",
            basic_properties: b"\x08\0\x09",
            body_is_json: true,
            ..Draft::default()
        };
        let created_at = Timestamp(1_700_000_000_123_456);
        let message = Message::new(MessageId::from_random(0), created_at, draft);

        let stored = b"\x01\x01\x01\0\0\0\0\0\0\x40\0\x80\0\0\0\0\0\0\0\0\x06\x0a\x24\x18\x20\x22\x40\
            \0\0\0\x34\0\0\0\x36\0\0\0\x39\0\0\0\x39\0\0\0\x3c\0\0\0\x43erk\x02cc\x08\0\x09{\"a\":1}";
        assert_eq!(message.properties(), stored);
        let read = Message::from_stored(stored, b"7").unwrap();
        assert_eq!((read.exchange(), read.routing_key()), ("e", "rk"));
        assert_eq!(read.body(), b"7");
        assert_eq!(read.other_keys().collect::<Vec<_>>(), ["cc"]);
        assert_eq!(read.basic_properties().priority, Some(9));
        let id = read.id().to_string();
        assert_eq!(id, "00000000-0000-4000-8000-000000000000");
        assert_eq!(read.created_at().to_string(), "2023-11-14T22:13:20.123Z");
    }

    #[test]
    fn truncated_or_newer_properties_are_refused() {
        let draft = Draft {
            routing_key: "key",
            ..Draft::default()
        };
        let message = Message::new(MessageId::from_random(1), Timestamp(0), draft);
        let mut properties = message.properties().to_vec();
        let read = |properties: &[u8]| Message::from_stored(properties, b"");
        for length in 0..properties.len() {
            assert_eq!(read(&properties[..length]), Err(MalformedMessage));
        }
        properties[0] = FORMAT_VERSION + 1;
        assert_eq!(read(&properties), Err(MalformedMessage));
    }
}
