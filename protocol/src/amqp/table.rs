//! Reads, edits and writes field tables, with the value types that RabbitMQ uses.

use super::DecodeError;
use super::wire::{Field, MAX_DEPTH, Reader, Short, Writer};
use crate::{Table, Value};

/// A table's entries, still encoded, and not yet known to be well-formed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FieldTable<'a>(pub &'a [u8]);

/// What the type `s` stands for: the first to RabbitMQ, the second to the specification.
#[derive(Clone, Copy)]
enum LetterS {
    ShortInteger,
    ShortString,
}

/// One entry of a well-formed table.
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
        let next = move || next_entry(&mut reader, letter_s, 0).ok();
        Ok(std::iter::from_fn(next))
    }

    pub fn to_table(self) -> Result<Table, DecodeError> {
        let decode = |entry: Entry<'_>| (text(entry.key), entry.value());
        Ok(self.entries()?.map(decode).collect())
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

impl<'a> Field<'a> for FieldTable<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let Unchecked(table) = reader.read()?;
        table.entries().map(|_| table)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.0);
    }
}

/// A table that is read without a look inside.
pub struct Unchecked<'a>(pub FieldTable<'a>);

impl<'a> Field<'a> for Unchecked<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.read().map(FieldTable).map(Self)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.0);
    }
}

/// The bytes of a [`FieldTable`].
pub fn encode_table(table: &Table) -> Vec<u8> {
    FieldTable::default().edited(table, &[])
}

/// The same, for entries that keep their order and may share a name.
pub fn encode_entries<'a>(entries: impl Iterator<Item = (&'a str, Value)>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut writer = Writer::new(&mut out);
    entries.for_each(|(key, value)| write_value(writer.write(key), &value));
    out
}

fn next_entry<'a>(
    reader: &mut Reader<'a>,
    letter_s: LetterS,
    depth: usize,
) -> Result<Entry<'a>, DecodeError> {
    let Short(key) = reader.read()?;
    let start = reader.rest();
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

/// Recurses without a limit, since `skip_value` has checked the depth.
fn read_value(reader: &mut Reader<'_>, letter_s: LetterS) -> Result<Value, DecodeError> {
    let string = |bytes: &[u8]| {
        str::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.to_vec().into()), Value::from)
    };
    let float = |number: f64| match number.is_finite() {
        true => Value::Float(number),
        false => Value::Null,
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
            let places: u8 = reader.read()?;
            let digits: i32 = reader.read()?;
            Value::Float(f64::from(digits) / 10_f64.powi(places.into()))
        }
        (b'T', _) => Value::Timestamp(reader.read()?),
        (b'S', _) => string(reader.read()?),
        (b'x', _) => Value::Bytes(reader.read::<&[u8]>()?.to_vec().into()),
        (b'A', _) => Value::Array(each(reader.read()?, |items| read_value(items, letter_s))?),
        (b'F', _) => Value::Table(each(reader.read()?, |entries| {
            let Short(key) = entries.read()?;
            Ok((text(key), read_value(entries, letter_s)?))
        })?),
        (unknown, _) => return Err(DecodeError::UnknownType(unknown)),
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn write_entries(writer: &mut Writer<'_>, table: &Table) {
    for (key, value) in table {
        write_value(writer.write(key.as_str()), value);
    }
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
