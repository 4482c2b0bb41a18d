//! Reads values. Each says how long it is, so finding one takes no look inside it.

use super::condition::{Failure, undecodable};
use super::descriptor::code_of;
use crate::Value;

/// With the table around it, a value fits a field table of AMQP 0-9-1.
const MAX_DEPTH: usize = 60;
const DESCRIBED: u8 = 0x00;

/// One value, still encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    /// All of it. An element of an array has no constructor of its own.
    pub encoded: &'a [u8],
    descriptor: Option<(u8, &'a [u8])>,
    code: u8,
    pub(super) data: &'a [u8],
}

impl Default for Item<'_> {
    fn default() -> Self {
        Self {
            encoded: &[0x40],
            descriptor: None,
            code: 0x40,
            data: &[],
        }
    }
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Failure> {
    input.split_off(..length).map_or_else(
        || undecodable("a value runs past the end of its frame or container"),
        Ok,
    )
}

fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// How many bytes its size and its count take.
fn count_width(code: u8) -> usize {
    if code & 0x10 == 0 { 1 } else { 4 }
}

fn take_data<'a>(input: &mut &'a [u8], code: u8) -> Result<&'a [u8], Failure> {
    let length = match code >> 4 {
        0x4 => 0,
        category @ 0x5..=0x9 => 1 << (category - 0x5),
        0xa..=0xf => number(take(input, count_width(code))?) as usize,
        _ => return undecodable(format_args!("there is no type {code:#04x}")),
    };
    take(input, length)
}

impl<'a> Item<'a> {
    /// Removes it from the start of `input`.
    pub fn split(input: &mut &'a [u8]) -> Result<Self, Failure> {
        let start = *input;
        let item = Self::constructor(input)?.filled(input)?;
        Ok(Self {
            encoded: &start[..start.len() - input.len()],
            ..item
        })
    }

    fn constructor(input: &mut &'a [u8]) -> Result<Self, Failure> {
        let mut descriptor = None;
        loop {
            match take(input, 1)?[0] {
                DESCRIBED => {
                    let code = take(input, 1)?[0];
                    descriptor.get_or_insert((code, take_data(input, code)?));
                }
                code => {
                    return Ok(Self {
                        descriptor,
                        code,
                        ..Self::default()
                    });
                }
            }
        }
    }

    fn filled(self, input: &mut &'a [u8]) -> Result<Self, Failure> {
        take_data(input, self.code).map(|data| Self {
            data,
            encoded: data,
            ..self
        })
    }

    fn descriptor_item(self) -> Option<Self> {
        self.descriptor.map(|(code, data)| Self {
            code,
            data,
            ..Self::default()
        })
    }

    pub(super) fn descriptor(self) -> Option<u64> {
        let item = self.descriptor_item()?;
        item.unsigned().or_else(|| code_of(item.text()?))
    }

    pub(super) fn descriptor_symbol(self) -> Option<&'a str> {
        self.descriptor_item()?.text()
    }

    pub fn is_null(self) -> bool {
        self.code == 0x40
    }

    pub fn flag(self) -> Option<bool> {
        match self.code {
            0x41 | 0x42 => Some(self.code == 0x41),
            0x56 => Some(self.data != [0]),
            _ => None,
        }
    }

    pub fn unsigned(self) -> Option<u64> {
        matches!(
            self.code,
            0x43 | 0x44 | 0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80
        )
        .then(|| number(self.data))
    }

    fn signed_bits(self) -> i64 {
        let unused = 64 - 8 * self.data.len();
        (number(self.data) << unused).cast_signed() >> unused
    }

    /// In milliseconds since 1970.
    pub(super) fn timestamp(self) -> Option<i64> {
        (self.code == 0x83).then(|| self.signed_bits())
    }

    /// Of a string or a symbol.
    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.data)
            .ok()
            .filter(|_| matches!(self.code, 0xa1 | 0xb1 | 0xa3 | 0xb3))
    }

    pub fn binary(self) -> Option<&'a [u8]> {
        matches!(self.code, 0xa0 | 0xb0).then_some(self.data)
    }

    pub(super) fn uuid(self) -> Option<uuid::Uuid> {
        uuid::Uuid::from_slice(self.data)
            .ok()
            .filter(|_| self.code == 0x98)
    }

    /// Of a list or an array, or a map's keys and values in turn. A null has none.
    pub fn items(self) -> Result<Items<'a>, Failure> {
        let mut rest = self.data;
        let count = match self.code {
            0x40 | 0x45 => 0,
            0xc0 | 0xd0 | 0xc1 | 0xd1 | 0xe0 | 0xf0 => {
                number(take(&mut rest, count_width(self.code))?) as usize
            }
            _ => return undecodable("a list or a map is expected"),
        };
        // An array's elements may take no bytes at all.
        if count > rest.len() {
            return undecodable("a container counts more values than it has bytes");
        }
        let element = (self.code >= 0xe0 && count > 0)
            .then(|| Self::constructor(&mut rest))
            .transpose()?;
        Ok(Items {
            rest,
            count,
            element,
        })
    }

    pub fn entries(self) -> Result<impl Iterator<Item = Result<(Self, Self), Failure>>, Failure> {
        let mut items = self.items()?;
        if !matches!(self.code, 0x40 | 0xc1 | 0xd1) || items.count % 2 == 1 {
            return undecodable("a map is expected");
        }
        Ok(std::iter::from_fn(move || {
            Some(items.next()?.and_then(|key| Ok((key, items.field()?))))
        }))
    }

    /// In a map whose keys are strings or symbols. A null if it has no such key.
    pub fn get(self, name: &str) -> Self {
        let mut entries = self.entries().into_iter().flatten().map_while(Result::ok);
        entries
            .find(|(key, _)| key.text() == Some(name))
            .map(|(_, value)| value)
            .unwrap_or_default()
    }

    pub fn to_value(self) -> Result<Value, Failure> {
        self.to_value_within(MAX_DEPTH)
    }

    fn to_value_within(self, depth: usize) -> Result<Value, Failure> {
        let inner = |item: Self| {
            depth.checked_sub(1).map_or_else(
                || {
                    undecodable(format_args!(
                        "a value nests more than {MAX_DEPTH} levels deep"
                    ))
                },
                |depth| item.to_value_within(depth),
            )
        };
        let float = |number: f64| {
            if number.is_finite() {
                Value::Float(number)
            } else {
                Value::Null
            }
        };
        Ok(match self.code {
            0x40 => Value::Null,
            0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 => Value::Int(self.signed_bits()),
            0x72 => float(f32::from_bits(number(self.data) as u32).into()),
            0x82 => float(f64::from_bits(number(self.data))),
            0x73 => char::from_u32(number(self.data) as u32)
                .map_or(Value::Null, |letter| Value::Text(letter.into())),
            0x83 => Value::Timestamp((self.signed_bits() / 1000).try_into().unwrap_or(0)),
            0x45 | 0xc0 | 0xd0 | 0xe0 | 0xf0 => Value::Array(
                self.items()?
                    .map(|item| inner(item?))
                    .collect::<Result<_, _>>()?,
            ),
            0xc1 | 0xd1 => {
                let entry = |entry: Result<(Self, Self), _>| {
                    entry.and_then(|(key, value)| Ok((inner(key)?.to_plain_text(), inner(value)?)))
                };
                Value::Table(self.entries()?.map(entry).collect::<Result<_, _>>()?)
            }
            _ => (self.text().map(Value::from))
                .or_else(|| self.unsigned().map(Value::from))
                .or_else(|| self.flag().map(Value::Bool))
                .or_else(|| self.uuid().map(|id| Value::Text(id.urn().to_string())))
                .unwrap_or_else(|| Value::Bytes(self.data.to_vec().into())),
        })
    }
}

pub struct Items<'a> {
    rest: &'a [u8],
    count: usize,
    /// An array's constructor.
    element: Option<Item<'a>>,
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Item<'a>, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.count = self.count.checked_sub(1)?;
        Some(match self.element {
            Some(element) => element.filled(&mut self.rest),
            None => Item::split(&mut self.rest),
        })
    }
}

impl<'a> Items<'a> {
    /// A list may leave out its last fields, which are then null.
    fn field(&mut self) -> Result<Item<'a>, Failure> {
        self.next().unwrap_or(Ok(Item::default()))
    }
}

/// The first fields of a list.
pub(super) fn fields<const N: usize>(list: Item<'_>) -> Result<[Item<'_>; N], Failure> {
    let (mut items, mut fields) = (list.items()?, [Item::default(); N]);
    for (field, item) in fields.iter_mut().zip(&mut items) {
        *field = item?;
    }
    Ok(fields)
}
