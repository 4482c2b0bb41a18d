//! Writes values in either encoding. Writing to a `Vec` cannot fail, so the libraries' results are dropped.

use std::fmt::Display;
use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use rmp::encode as msgpack;

use super::Encoding;

pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding);
}

pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    encoding: Encoding,
    fields: u32,
}

pub fn write_object(
    out: &mut Vec<u8>,
    encoding: Encoding,
    fill: impl FnOnce(&mut ObjectWriter<'_>),
) {
    let start = out.len();
    match encoding {
        Encoding::Json => out.push(b'{'),
        Encoding::MessagePack => out.extend_from_slice(&[rmp::Marker::Map32.to_u8(), 0, 0, 0, 0]),
    }
    let mut object = ObjectWriter {
        out,
        encoding,
        fields: 0,
    };
    fill(&mut object);
    let fields = object.fields;
    match encoding {
        Encoding::Json => out.push(b'}'),
        Encoding::MessagePack => out[start + 1..start + 5].copy_from_slice(&fields.to_be_bytes()),
    }
}

impl ObjectWriter<'_> {
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub fn field(&mut self, key: &str, value: impl Encode) -> &mut Self {
        self.key(key);
        value.encode(self.out, self.encoding);
        self
    }

    pub fn object(&mut self, key: &str, fill: impl FnOnce(&mut ObjectWriter<'_>)) -> &mut Self {
        self.key(key);
        write_object(self.out, self.encoding, fill);
        self
    }

    fn key(&mut self, key: &str) {
        let json = self.encoding == Encoding::Json;
        if json && self.fields > 0 {
            self.out.push(b',');
        }
        key.encode(self.out, self.encoding);
        if json {
            self.out.push(b':');
        }
        self.fields += 1;
    }
}

macro_rules! encode_scalars {
    ($($type:ty: |$out:ident, $value:ident| $to_msgpack:expr;)*) => {$(
        impl Encode for $type {
            fn encode(&self, $out: &mut Vec<u8>, encoding: Encoding) {
                let $value = self;
                match encoding {
                    Encoding::Json => _ = serde_json::to_writer($out, $value),
                    Encoding::MessagePack => _ = $to_msgpack,
                }
            }
        }
    )*};
}

encode_scalars! {
    str: |out, text| msgpack::write_str(out, text);
    String: |out, text| msgpack::write_str(out, text);
    bool: |out, flag| msgpack::write_bool(out, *flag);
    u32: |out, number| msgpack::write_uint(out, (*number).into());
    u64: |out, number| msgpack::write_uint(out, *number);
    i64: |out, number| msgpack::write_sint(out, *number);
    f64: |out, number| msgpack::write_f64(out, *number);
    (): |out, _null| msgpack::write_nil(out);
}

/// An id or a time, written as a string. Its text must be under 256 bytes and need no escaping.
pub struct Text<T>(pub T);

impl<T: Display> Encode for Text<T> {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        match encoding {
            Encoding::Json => _ = write!(out, "\"{}\"", self.0),
            Encoding::MessagePack => {
                out.extend_from_slice(&[rmp::Marker::Str8.to_u8(), 0]);
                let start = out.len();
                _ = write!(out, "{}", self.0);
                out[start - 1] = (out.len() - start) as u8;
            }
        }
    }
}

/// A MessagePack `bin`, or a base64 string in JSON.
pub struct Binary<'a>(pub &'a [u8]);

impl Encode for Binary<'_> {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        match encoding {
            Encoding::Json => {
                _ = write!(out, "\"{}\"", Base64Display::new(self.0, &BASE64_STANDARD))
            }
            Encoding::MessagePack => _ = msgpack::write_bin(out, self.0),
        }
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        T::encode(self, out, encoding);
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        match self {
            Some(value) => value.encode(out, encoding),
            None => ().encode(out, encoding),
        }
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, out: &mut Vec<u8>, encoding: Encoding) {
        let json = encoding == Encoding::Json;
        if json {
            out.push(b'[');
        } else {
            _ = msgpack::write_array_len(out, self.len() as u32);
        }
        for (index, item) in self.iter().enumerate() {
            if json && index > 0 {
                out.push(b',');
            }
            item.encode(out, encoding);
        }
        if json {
            out.push(b']');
        }
    }
}
