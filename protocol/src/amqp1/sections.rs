//! The sections of a message, and the form in which they are stored beside its body.

use std::ops::Range;

use super::condition::{Failure, undecodable};
use super::descriptor::*;
use super::item::{Item, fields};

/// The `type` by which RabbitMQ tells AMQP 0-9-1 that a body is encoded sections.
pub(super) const ENCODED_BODY: &[u8] = b"amqp-1.0";
/// Each takes a few bytes among the stored properties.
const MAX_DATA_SECTIONS: usize = 10_000;

/// A section that the message lacks is a null.
#[derive(Default)]
pub struct Sections<'a> {
    pub(super) header: Item<'a>,
    pub(super) annotations: Item<'a>,
    properties: Item<'a>,
    pub(super) application_properties: Item<'a>,
    /// The `amqp-value`.
    pub value: Item<'a>,
    /// The bare message, and the footer.
    bare: &'a [u8],
    /// The places in `bare` of what other protocols get as the body.
    body: Vec<Range<usize>>,
    /// That is the sections themselves, since they are not `data`.
    pub(super) is_body_encoded: bool,
}

pub struct Properties<'a> {
    pub message_id: Item<'a>,
    pub user_id: Item<'a>,
    pub to: Item<'a>,
    pub subject: Item<'a>,
    pub reply_to: Item<'a>,
    pub correlation_id: Item<'a>,
    pub content_type: Item<'a>,
    pub content_encoding: Item<'a>,
    pub creation_time: Item<'a>,
    pub group_id: Item<'a>,
}

impl<'a> Sections<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Failure> {
        let (mut sections, mut rest, mut last) = (Self::default(), message, 0);
        while !rest.is_empty() {
            let (start, item) = (rest, Item::split(&mut rest)?);
            let kind = item
                .descriptor()
                .filter(|kind| (HEADER..=FOOTER).contains(kind));
            let follows_body = (DATA..=AMQP_VALUE).contains(&last);
            let is_in_place = |kind: &u64| {
                if follows_body {
                    *kind == FOOTER || (*kind == last && last != AMQP_VALUE)
                } else {
                    *kind > last
                }
            };
            let Some(kind) = kind.filter(is_in_place) else {
                return undecodable(
                    "a message has an unknown section, or its sections are out of order",
                );
            };
            if kind >= PROPERTIES && last < PROPERTIES {
                sections.bare = start;
            }
            sections.note(kind, item, sections.bare.len().saturating_sub(rest.len()))?;
            last = kind;
        }
        Ok(sections)
    }

    /// `end` is where the section ends in `bare`.
    fn note(&mut self, kind: u64, item: Item<'a>, end: usize) -> Result<(), Failure> {
        match kind {
            HEADER => self.header = item,
            MESSAGE_ANNOTATIONS => self.annotations = item,
            PROPERTIES => self.properties = item,
            APPLICATION_PROPERTIES => self.application_properties = item,
            DATA => match item
                .binary()
                .filter(|_| self.body.len() < MAX_DATA_SECTIONS)
            {
                Some(data) => self.body.push(end - data.len()..end),
                None => {
                    return undecodable(format_args!(
                        "a message may have at most {MAX_DATA_SECTIONS} data sections, each of which must be binary"
                    ));
                }
            },
            AMQP_SEQUENCE | AMQP_VALUE => {
                let start = self
                    .body
                    .pop()
                    .map_or(end - item.encoded.len(), |earlier| earlier.start);
                self.body.push(start..end);
                self.is_body_encoded = true;
                self.value = if kind == AMQP_VALUE {
                    item
                } else {
                    Item::default()
                };
            }
            _ => {}
        }
        Ok(())
    }

    pub fn properties(&self) -> Result<Properties<'a>, Failure> {
        let [
            message_id,
            user_id,
            to,
            subject,
            reply_to,
            correlation_id,
            content_type,
            content_encoding,
            _,
            creation_time,
            group_id,
        ] = fields(self.properties)?;
        Ok(Properties {
            message_id,
            user_id,
            to,
            subject,
            reply_to,
            correlation_id,
            content_type,
            content_encoding,
            creation_time,
            group_id,
        })
    }

    pub(super) fn body_parts(&self) -> impl Iterator<Item = &'a [u8]> {
        self.body.iter().map(|range| &self.bare[range.clone()])
    }

    /// All but the body.
    pub fn properties_size(&self) -> usize {
        self.annotations.encoded.len() + self.bare.len()
            - self.body.iter().map(Range::len).sum::<usize>()
    }

    /// Whether these bytes are nothing but a body's sections.
    pub(super) fn are_a_body(bytes: &[u8]) -> bool {
        Item::split(&mut &*bytes).is_ok_and(|first| {
            first
                .descriptor()
                .is_some_and(|kind| (DATA..=AMQP_VALUE).contains(&kind))
        }) && Sections::parse(bytes).is_ok()
    }

    /// The annotations, and then in turn some bytes of `bare`, and how many bytes of the body follow them there.
    /// Bytes come after their length, and a length takes 4 bytes.
    pub(super) fn stored(&self) -> Vec<u8> {
        let length = |count: usize| (count as u32).to_be_bytes();
        let mut stored = Vec::with_capacity(self.properties_size() + 8 * self.body.len() + 8);
        let add = |stored: &mut Vec<u8>, bytes: &[u8]| {
            stored.extend(length(bytes.len()));
            stored.extend_from_slice(bytes);
        };
        add(&mut stored, self.annotations.encoded);
        let mut done = 0;
        for part in &self.body {
            add(&mut stored, &self.bare[done..part.start]);
            stored.extend(length(part.len()));
            done = part.end;
        }
        add(&mut stored, &self.bare[done..]);
        stored
    }
}

/// The annotations, and the bare message with its footer in parts. `None` if `stored` is not for this body.
pub(super) fn restored<'a>(
    mut stored: &'a [u8],
    mut body: &'a [u8],
) -> Option<(Item<'a>, Vec<&'a [u8]>)> {
    let length = |stored: &mut &[u8]| {
        Some(u32::from_be_bytes(stored.split_off(..4)?.try_into().ok()?) as usize)
    };
    let bytes =
        |stored: &mut &'a [u8]| length(stored).and_then(|length| stored.split_off(..length));
    let annotations = Item::split(&mut bytes(&mut stored)?).ok()?;
    let mut parts = vec![bytes(&mut stored)?];
    while !stored.is_empty() {
        parts.extend([body.split_off(..length(&mut stored)?)?, bytes(&mut stored)?]);
    }
    body.is_empty().then_some((annotations, parts))
}
