//! Writes values.

use super::item::Item;
use crate::Value;

pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);
}

pub struct Null;
#[derive(Clone, Copy)]
pub struct Symbol<'a>(pub &'a str);
#[derive(Clone, Copy)]
pub struct Binary<'a>(pub &'a [u8]);
/// Since 1970.
pub struct Milliseconds(pub i64);
/// What is encoded already.
pub struct Raw<'a>(pub &'a [u8]);
pub struct Described<'a>(pub u64, pub &'a dyn Encode);
/// A described list.
pub struct Composite<'a>(pub u64, pub &'a [&'a dyn Encode]);
/// Its keys are strings.
pub struct Map<'a>(pub &'a [(&'a str, &'a dyn Encode)]);
pub struct Symbols<'a>(pub &'a [&'a str]);
pub struct Strings<'a>(pub &'a [&'a str]);

pub(super) const LIST: u8 = 0xd0;
pub(super) const MAP: u8 = 0xd1;
pub(super) const ARRAY: u8 = 0xf0;

/// Writes the size and the count of a container, and what `fill` writes. That returns the count.
pub(super) fn contents(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> usize) {
    let start = out.len();
    out.extend([0; 8]);
    let count = fill(out) as u32;
    let size = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
    out[start + 4..start + 8].copy_from_slice(&count.to_be_bytes());
}

pub(super) fn container(out: &mut Vec<u8>, code: u8, fill: impl FnOnce(&mut Vec<u8>) -> usize) {
    out.push(code);
    contents(out, fill);
}

/// Returns how many values it has written.
pub(super) fn entries<K: Encode, V: Encode>(
    out: &mut Vec<u8>,
    entries: impl IntoIterator<Item = (K, V)>,
) -> usize {
    let mut count = 0;
    for (key, value) in entries {
        key.encode(out);
        value.encode(out);
        count += 2;
    }
    count
}

/// Of a descriptor that takes one byte.
pub(super) fn describe(out: &mut Vec<u8>, descriptor: u64) {
    out.extend([0x00, 0x53, descriptor as u8]);
}

/// `code` is that of the short form.
pub(super) fn variable_header(out: &mut Vec<u8>, code: u8, length: usize) {
    match u8::try_from(length) {
        Ok(length) => out.extend([code, length]),
        Err(_) => {
            out.push(code | 0x10);
            out.extend((length as u32).to_be_bytes());
        }
    }
}

fn variable(out: &mut Vec<u8>, code: u8, bytes: &[u8]) {
    variable_header(out, code, bytes.len());
    out.extend_from_slice(bytes);
}

fn text_array(out: &mut Vec<u8>, code: u8, texts: &[&str]) {
    container(out, ARRAY, |out| {
        out.push(code);
        for text in texts {
            out.extend((text.len() as u32).to_be_bytes());
            out.extend(text.as_bytes());
        }
        texts.len()
    });
}

macro_rules! encodings {
    ($($type:ty => |$this:ident, $out:ident| $write:expr;)*) => {$(
        impl Encode for $type {
            fn encode(&self, $out: &mut Vec<u8>) {
                let $this = self;
                $write
            }
        }
    )*};
}

fn fixed(out: &mut Vec<u8>, code: u8, bytes: &[u8]) {
    out.push(code);
    out.extend_from_slice(bytes);
}

encodings! {
    Null => |_null, out| out.push(0x40);
    bool => |flag, out| out.push(if *flag { 0x41 } else { 0x42 });
    u8 => |number, out| fixed(out, 0x50, &[*number]);
    u16 => |number, out| fixed(out, 0x60, &number.to_be_bytes());
    u32 => |number, out| fixed(out, 0x70, &number.to_be_bytes());
    u64 => |number, out| fixed(out, 0x80, &number.to_be_bytes());
    Milliseconds => |time, out| fixed(out, 0x83, &time.0.to_be_bytes());
    uuid::Uuid => |id, out| fixed(out, 0x98, id.as_bytes());
    str => |text, out| variable(out, 0xa1, text.as_bytes());
    String => |text, out| text.as_str().encode(out);
    Symbol<'_> => |symbol, out| variable(out, 0xa3, symbol.0.as_bytes());
    Binary<'_> => |binary, out| variable(out, 0xa0, binary.0);
    Symbols<'_> => |symbols, out| text_array(out, 0xb3, symbols.0);
    Strings<'_> => |strings, out| text_array(out, 0xb1, strings.0);
    Raw<'_> => |raw, out| out.extend_from_slice(raw.0);
    Item<'_> => |item, out| out.extend_from_slice(item.encoded);
    Map<'_> => |map, out| container(out, MAP, |out| entries(out, map.0.iter().copied()));
    Described<'_> => |described, out| {
        describe(out, described.0);
        described.1.encode(out)
    };
    Composite<'_> => |composite, out| {
        describe(out, composite.0);
        container(out, LIST, |out| composite.1.iter().inspect(|field| field.encode(out)).count())
    };
    crate::Table => |table, out| container(out, MAP, |out| entries(out, table));
    Value => |value, out| match value {
        Value::Null => Null.encode(out),
        Value::Bool(flag) => flag.encode(out),
        Value::Int(number) => fixed(out, 0x81, &number.to_be_bytes()),
        Value::UInt(number) => number.encode(out),
        Value::Float(number) => fixed(out, 0x82, &number.to_be_bytes()),
        Value::Text(text) => text.encode(out),
        Value::Bytes(bytes) => Binary(bytes).encode(out),
        Value::Timestamp(seconds) => Milliseconds::of_seconds(*seconds).encode(out),
        Value::Array(items) => container(out, LIST, |out| items.iter().inspect(|item| item.encode(out)).count()),
        Value::Table(table) => table.encode(out),
    };
}

impl Milliseconds {
    pub(super) fn of_seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000).try_into().unwrap_or(i64::MAX))
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.encode(out),
            None => Null.encode(out),
        }
    }
}

pub fn encoded(value: &dyn Encode) -> Vec<u8> {
    let mut out = Vec::new();
    value.encode(&mut out);
    out
}
