//! Field tables, with RabbitMQ's types.

use super::DecodeError;
use super::wire::{Reader, Short, Writer};
use crate::{Table, Value};

pub(super) const MAX_DEPTH: usize = 64;

/// A table's entries, still encoded, and not yet known to be sound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FieldTable<'a>(pub &'a [u8]);

/// What the type `s` stands for: the first to RabbitMQ, the second to the specification.
#[derive(Clone, Copy)]
enum LetterS {
    ShortInteger,
    ShortString,
}

/// One entry of a sound table.
pub struct Entry<'a> {
    pub key: &'a [u8],
    encoded_value: &'a [u8],
    letter_s: LetterS,
}

impl Entry<'_> {
    pub fn value(&self) -> Value {
        read_value(&mut Reader::new(self.encoded_value), self.letter_s).unwrap_or(Value::Null)
    }
}

impl<'a> FieldTable<'a> {
    pub fn entries(self) -> Result<impl Iterator<Item = Entry<'a>>, DecodeError> {
        let check = |letter_s| skip_entries(self.0, letter_s, 0).map(|()| letter_s);
        let letter_s = check(LetterS::ShortInteger)
            .or_else(|error| check(LetterS::ShortString).map_err(|_| error))?;
        let mut reader = Reader::new(self.0);
        Ok(std::iter::from_fn(move || {
            next_entry(&mut reader, letter_s, 0).ok()
        }))
    }

    pub fn to_table(self) -> Result<Table, DecodeError> {
        Ok(self
            .entries()?
            .map(|entry| (text(entry.key), entry.value()))
            .collect())
    }

    /// The entries with `changes` made and the keys in `removed` gone. All others keep their bytes.
    pub fn edited(self, changes: &Table, removed: &[&str]) -> Vec<u8> {
        let mut out = Vec::new();
        let mut writer = Writer::new(&mut out);
        let is_replaced = |key: &str| changes.contains_key(key) || removed.contains(&key);
        for entry in self.entries().into_iter().flatten() {
            if !str::from_utf8(entry.key).is_ok_and(is_replaced) {
                writer.write(Short(entry.key)).put(entry.encoded_value);
            }
        }
        write_entries(&mut writer, changes);
        out
    }
}

/// The bytes of a [`FieldTable`].
pub fn encode_table(table: &Table) -> Vec<u8> {
    FieldTable::default().edited(table, &[])
}

fn next_entry<'a>(
    reader: &mut Reader<'a>,
    letter_s: LetterS,
    depth: usize,
) -> Result<Entry<'a>, DecodeError> {
    let (Short(key), start) = (reader.read()?, reader.rest());
    skip_value(reader, letter_s, depth)?;
    Ok(Entry {
        key,
        encoded_value: &start[..start.len() - reader.rest().len()],
        letter_s,
    })
}

fn skip_entries(entries: &[u8], letter_s: LetterS, depth: usize) -> Result<(), DecodeError> {
    each(entries, |reader| {
        next_entry(reader, letter_s, depth).map(drop)
    })
}

fn skip_value(reader: &mut Reader<'_>, letter_s: LetterS, depth: usize) -> Result<(), DecodeError> {
    let length = match (reader.read()?, letter_s) {
        (b'V', _) => 0,
        (b't' | b'b' | b'B', _) => 1,
        (b'u', _) | (b's', LetterS::ShortInteger) => 2,
        (b'I' | b'i' | b'f', _) => 4,
        (b'D', _) => 5,
        (b'l' | b'L' | b'd' | b'T', _) => 8,
        (b's', LetterS::ShortString) => reader.read::<u8>()?.into(),
        (b'S' | b'x', _) => reader.read::<u32>()? as usize,
        (b'A' | b'F', _) if depth + 1 == MAX_DEPTH => return Err(DecodeError::TooDeep),
        (b'A', _) => {
            return each(reader.read()?, |items| {
                skip_value(items, letter_s, depth + 1)
            });
        }
        (b'F', _) => return skip_entries(reader.read()?, letter_s, depth + 1),
        (unknown, _) => return Err(DecodeError::UnknownType(unknown)),
    };
    reader.take(length).map(drop)
}

/// Reads items until `input` is used up.
fn each<'a, T, C: FromIterator<T>>(
    input: &'a [u8],
    mut read: impl FnMut(&mut Reader<'a>) -> Result<T, DecodeError>,
) -> Result<C, DecodeError> {
    let mut reader = Reader::new(input);
    std::iter::from_fn(|| (!reader.rest().is_empty()).then(|| read(&mut reader))).collect()
}

/// The depth has been checked.
fn read_value(reader: &mut Reader<'_>, letter_s: LetterS) -> Result<Value, DecodeError> {
    let string = |bytes: &[u8]| {
        str::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.to_vec().into()), Value::from)
    };
    let float = |number: f64| {
        if number.is_finite() {
            Value::Float(number)
        } else {
            Value::Null
        }
    };
    Ok(match (reader.read()?, letter_s) {
        (b'V', _) => Value::Null,
        (b't', _) => Value::Bool(reader.read::<u8>()? != 0),
        (b'b', _) => Value::Int(reader.read::<i8>()?.into()),
        (b'B', _) => Value::Int(reader.read::<u8>()?.into()),
        (b's', LetterS::ShortInteger) => Value::Int(reader.read::<i16>()?.into()),
        (b's', LetterS::ShortString) => string(reader.read::<Short<'_>>()?.0),
        (b'u', _) => Value::Int(reader.read::<u16>()?.into()),
        (b'I', _) => Value::Int(reader.read::<i32>()?.into()),
        (b'i', _) => Value::Int(reader.read::<u32>()?.into()),
        (b'l' | b'L', _) => Value::Int(reader.read()?),
        (b'f', _) => float(reader.read::<f32>()?.into()),
        (b'd', _) => float(reader.read()?),
        (b'D', _) => {
            let (places, digits): (u8, i32) = (reader.read()?, reader.read()?);
            Value::Float(f64::from(digits) / 10_f64.powi(places.into()))
        }
        (b'T', _) => Value::Timestamp(reader.read()?),
        (b'S', _) => string(reader.read()?),
        (b'x', _) => Value::Bytes(reader.read::<&[u8]>()?.to_vec().into()),
        (b'A', _) => Value::Array(each(reader.read()?, |items| read_value(items, letter_s))?),
        (b'F', _) => Value::Table(each(reader.read()?, |entries| {
            Ok((
                text(entries.read::<Short<'_>>()?.0),
                read_value(entries, letter_s)?,
            ))
        })?),
        (unknown, _) => return Err(DecodeError::UnknownType(unknown)),
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn write_entries(writer: &mut Writer<'_>, table: &Table) {
    table
        .iter()
        .for_each(|(key, value)| write_value(writer.write(key.as_str()), value));
}

/// Uses only the types that all clients read alike.
fn write_value(writer: &mut Writer<'_>, value: &Value) {
    match value {
        Value::Null => writer.put(b"V"),
        Value::Bool(flag) => writer.put(&[b't', u8::from(*flag)]),
        Value::Int(number) => _ = writer.write(b'l').write(*number),
        Value::UInt(number) => _ = writer.write(b'd').write(*number as f64),
        Value::Float(number) => _ = writer.write(b'd').write(*number),
        Value::Timestamp(seconds) => _ = writer.write(b'T').write(*seconds),
        Value::Text(text) => _ = writer.write(b'S').write(text.as_bytes()),
        Value::Bytes(bytes) => _ = writer.write(b'x').write(&bytes[..]),
        Value::Array(items) => writer
            .write(b'A')
            .sized(|writer| items.iter().for_each(|item| write_value(writer, item))),
        Value::Table(table) => writer
            .write(b'F')
            .sized(|writer| write_entries(writer, table)),
    }
}
