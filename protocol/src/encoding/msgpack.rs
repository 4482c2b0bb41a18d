//! Walks MessagePack in place. rmp-serde cannot hand out a value's own bytes, which headers need.

use rmp::{Marker, decode};

use super::{Binary, Encode, Encoding, MAX_DEPTH, SyntaxError};
use crate::Value;

enum Token<'a> {
    Scalar(Value),
    Text(&'a [u8]),
    Binary(&'a [u8]),
    Array(u32),
    Map(u32),
}

fn next<'a>(input: &mut &'a [u8]) -> Option<Token<'a>> {
    use Marker::*;
    use Token::Scalar;
    Some(match Marker::from_u8(*input.first()?) {
        Null => decode::read_nil(input).map(|()| Scalar(Value::Null)).ok()?,
        True | False => Scalar(Value::Bool(decode::read_bool(input).ok()?)),
        FixPos(_) | U8 | U16 | U32 | U64 => Scalar(decode::read_int::<u64, _>(input).ok()?.into()),
        FixNeg(_) | I8 | I16 | I32 | I64 => Scalar(Value::Int(decode::read_int(input).ok()?)),
        F32 => Scalar(Value::Float(decode::read_f32(input).ok()?.into())),
        F64 => Scalar(Value::Float(decode::read_f64(input).ok()?)),
        FixStr(_) | Str8 | Str16 | Str32 => {
            let length = decode::read_str_len(input).ok()?;
            Token::Text(input.split_off(..length as usize)?)
        }
        Bin8 | Bin16 | Bin32 => {
            let length = decode::read_bin_len(input).ok()?;
            Token::Binary(input.split_off(..length as usize)?)
        }
        FixArray(_) | Array16 | Array32 => Token::Array(decode::read_array_len(input).ok()?),
        FixMap(_) | Map16 | Map32 => Token::Map(decode::read_map_len(input).ok()?),
        _ => return None,
    })
}

fn skip(input: &mut &[u8], depth: usize) -> Result<(), SyntaxError> {
    let children = match next(input).ok_or(SyntaxError::NotMessagePack)? {
        Token::Array(items) => u64::from(items),
        Token::Map(fields) => 2 * u64::from(fields),
        _ => return Ok(()),
    };
    if depth == MAX_DEPTH {
        return Err(SyntaxError::TooDeep);
    }
    (0..children).try_for_each(|_| skip(input, depth + 1))
}

pub fn check(mut bytes: &[u8]) -> Result<(), SyntaxError> {
    skip(&mut bytes, 0)?;
    let is_used_up = bytes.is_empty();
    is_used_up.then_some(()).ok_or(SyntaxError::NotMessagePack)
}

pub fn is_map(mut bytes: &[u8]) -> bool {
    matches!(next(&mut bytes), Some(Token::Map(_)))
}

pub fn text(mut bytes: &[u8]) -> Option<&str> {
    next_text(&mut bytes)
}

fn next_text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    match next(input)? {
        Token::Text(text) => str::from_utf8(text).ok(),
        _ => None,
    }
}

pub fn binary(mut bytes: &[u8]) -> Option<&[u8]> {
    match next(&mut bytes)? {
        Token::Binary(contents) => Some(contents),
        _ => None,
    }
}

pub fn visit_fields<'a>(mut input: &'a [u8], mut visit: impl FnMut(&str, &'a [u8])) -> Option<()> {
    let Token::Map(fields) = next(&mut input)? else {
        return None;
    };
    for _ in 0..fields {
        let key = next_text(&mut input)?;
        let start = input;
        skip(&mut input, 0).ok()?;
        visit(key, &start[..start.len() - input.len()]);
    }
    Some(())
}

pub fn count_items(mut bytes: &[u8]) -> usize {
    std::iter::from_fn(|| next(&mut bytes)).skip(1).count()
}

/// Writes as it reads, since a tree of values can take a hundred times the memory. The depth has been checked.
pub fn write_as_json(input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (count, brackets) = match next(input)? {
        Token::Array(items) => (items, b"[]"),
        Token::Map(fields) => (fields, b"{}"),
        Token::Scalar(Value::Float(number)) if !number.is_finite() => return None,
        Token::Scalar(value) => return written(value, out),
        Token::Text(text) => return written(str::from_utf8(text).ok()?, out),
        Token::Binary(contents) => return written(Binary(contents), out),
    };
    out.push(brackets[0]);
    for index in 0..count {
        out.extend((index > 0).then_some(b','));
        if brackets == b"{}" {
            written(next_text(input)?, out)?;
            out.push(b':');
        }
        write_as_json(input, out)?;
    }
    out.push(brackets[1]);
    Some(())
}

fn written(value: impl Encode, out: &mut Vec<u8>) -> Option<()> {
    value.encode(out, Encoding::Json);
    Some(())
}

pub fn to_value(mut bytes: &[u8]) -> Option<Value> {
    next_value(&mut bytes, 0)
}

fn next_value(input: &mut &[u8], depth: usize) -> Option<Value> {
    Some(match next(input)? {
        Token::Scalar(Value::Float(number)) if !number.is_finite() => return None,
        Token::Scalar(value) => value,
        Token::Text(text) => str::from_utf8(text).ok()?.into(),
        Token::Binary(contents) => Value::Bytes(contents.to_vec().into()),
        Token::Array(_) | Token::Map(_) if depth == MAX_DEPTH => return None,
        Token::Array(items) => {
            let items = (0..items).map(|_| next_value(input, depth + 1));
            Value::Array(items.collect::<Option<_>>()?)
        }
        Token::Map(fields) => {
            let mut field = || Some((next_text(input)?.to_owned(), next_value(input, depth + 1)?));
            Value::Table((0..fields).map(|_| field()).collect::<Option<_>>()?)
        }
    })
}
