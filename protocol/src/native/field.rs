//! Reads one field of a payload, naming it in any error.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Code, Failure};
use crate::encoding::Raw;
use crate::topology::check_text;
use crate::{MAX_DELAY_MILLIS, MAX_NAME_CHARS, Table, Value, clean_name};

/// Decoded, one item can take hundreds of bytes.
const MAX_TABLE_ITEMS: usize = 4096;

pub const QUEUE_NAME: (&str, Code) = ("queueName", Code::InvalidQueueName);
pub const EXCHANGE_NAME: (&str, Code) = ("exchangeName", Code::InvalidExchangeName);
pub const ROUTING_KEY: (&str, Code) = ("routingKey", Code::InvalidRoutingKey);
pub const DELAY: (&str, Code) = ("delayMs", Code::InvalidDelay);

#[derive(Clone, Copy)]
pub struct Field<'a> {
    key: &'static str,
    code: Code,
    pub raw: Option<Raw<'a>>,
}

/// The fields with these keys, each with the code that a bad value gets.
pub fn fields<'a, const N: usize>(
    payload: Raw<'a>,
    wanted: [(&'static str, Code); N],
) -> Result<[Field<'a>; N], Failure> {
    let picked = (payload.pick(wanted.map(|(key, _)| key)))
        .ok_or_else(|| Code::InvalidProtocol.because("the keys of a payload must be strings"))?;
    Ok(std::array::from_fn(|index| Field {
        key: wanted[index].0,
        code: wanted[index].1,
        raw: picked[index],
    }))
}

/// [`fields`] that all get the same code.
pub fn fields_with<'a, const N: usize>(
    code: Code,
    payload: Raw<'a>,
    keys: [&'static str; N],
) -> Result<[Field<'a>; N], Failure> {
    fields(payload, keys.map(|key| (key, code)))
}

impl<'a> Field<'a> {
    pub fn invalid(self, rule: impl Display) -> Failure {
        self.code.because(format_args!("{} {rule}", self.key))
    }

    /// Reads the field unless it is absent or null.
    pub fn optional<T>(
        self,
        read: impl FnOnce(Self) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        let present = self.raw.filter(|raw| !raw.is_null());
        present.map(|_| read(self)).transpose()
    }

    pub fn text(self) -> Result<Cow<'a, str>, Failure> {
        let text = self.raw.and_then(Raw::as_text);
        text.ok_or_else(|| self.invalid("must be a string"))
    }

    pub fn nonempty_text(self) -> Result<Cow<'a, str>, Failure> {
        let text = Some(self.text()?).filter(|text| !text.is_empty());
        text.ok_or_else(|| self.invalid("must not be empty"))
    }

    pub fn name(self) -> Result<String, Failure> {
        self.name_up_to(MAX_NAME_CHARS)
    }

    pub fn name_up_to(self, max_chars: usize) -> Result<String, Failure> {
        clean_name(&self.text()?, max_chars)
            .map(str::to_owned)
            .map_err(|error| self.invalid(error))
    }

    pub fn routing_key(self) -> Result<Cow<'a, str>, Failure> {
        let key = self.raw.map_or(Ok(Cow::Borrowed("")), |_| self.text())?;
        check_text(&key, MAX_NAME_CHARS).map_err(|error| self.invalid(error))?;
        Ok(key)
    }

    pub fn flag(self, default: bool) -> Result<bool, Failure> {
        let flag = self.raw.map_or(Some(default), Raw::as_bool);
        flag.ok_or_else(|| self.invalid("must be true or false"))
    }

    /// Text that fits in an AMQP property.
    pub fn short_text(self) -> Result<Cow<'a, str>, Failure> {
        let text = Some(self.text()?).filter(|text| text.len() <= u8::MAX.into());
        text.ok_or_else(|| self.invalid("must take at most 255 bytes"))
    }

    pub fn number(self, default: u32, allowed: RangeInclusive<u32>) -> Result<u32, Failure> {
        let allowed = (*allowed.start()).into()..=(*allowed.end()).into();
        self.raw.map_or(Ok(default), |_| {
            self.whole_number(allowed).map(|number| number as u32)
        })
    }

    pub fn whole_number(self, allowed: RangeInclusive<u64>) -> Result<u64, Failure> {
        let (least, most) = allowed.into_inner();
        match self.raw.and_then(Raw::as_u64) {
            Some(number) if (least..=most).contains(&number) => Ok(number),
            _ => Err(self.invalid(format!("must be a whole number from {least} to {most}"))),
        }
    }

    pub fn delay(self) -> Result<Duration, Failure> {
        self.whole_number(0..=MAX_DELAY_MILLIS)
            .map(Duration::from_millis)
    }

    pub fn table(self, max_bytes: usize) -> Result<Table, Failure> {
        let Some(raw) = self.raw else {
            return Ok(Table::new());
        };
        if raw.bytes().len() > max_bytes {
            return Err(self.invalid(format_args!("must take at most {max_bytes} bytes")));
        }
        if raw.bytes().len() > MAX_TABLE_ITEMS && raw.count_items() > MAX_TABLE_ITEMS {
            let rule = format!("must hold at most {MAX_TABLE_ITEMS} keys and values");
            return Err(self.invalid(rule));
        }
        match raw.to_value() {
            Some(value) if value.contains_nul() => {
                Err(self.invalid("must not contain a NUL character"))
            }
            Some(Value::Table(table)) => Ok(table),
            _ => Err(self.invalid("must be an object of valid text and finite numbers")),
        }
    }
}
