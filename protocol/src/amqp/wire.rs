//! Reads and writes the numbers, flags and strings that methods and properties are made of.

/// How deeply a field table may nest.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

impl MethodId {
    pub const EXCHANGE_CLASS: u16 = 40;
    pub const QUEUE_CLASS: u16 = 50;
    pub const BASIC_CLASS: u16 = 60;
    pub const CONNECTION_OPEN: Self = Self::new(10, 40);
    pub const UPDATE_SECRET: Self = Self::new(10, 70);
    pub const CONSUME: Self = Self::new(Self::BASIC_CLASS, 20);
    pub const COMMIT: Self = Self::new(90, 20);
    pub const PUBLISH: Self = Self::new(Self::BASIC_CLASS, 40);

    const fn new(class: u16, method: u16) -> Self {
        Self { class, method }
    }

    /// Zeros if the payload of a method frame is too short to say.
    pub fn of(payload: &[u8]) -> Self {
        Self::read(&mut Reader::new(payload)).unwrap_or_default()
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self::new(reader.read()?, reader.read()?))
    }
}

/// Never quotes the input, which may hold a password or a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a field runs past the end of its frame or table")]
    Truncated,
    #[error("there are bytes after the last field")]
    TrailingBytes,
    #[error("a name or a routing key is not valid UTF-8")]
    NotUtf8,
    #[error("there is no method {} in class {}", .0.method, .0.class)]
    UnknownMethod(MethodId),
    #[error("a table has a value of the unknown type {0:#04x}")]
    UnknownType(u8),
    #[error("a table nests more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the property flags name a property that does not exist")]
    UnknownProperty,
}

pub struct Reader<'a> {
    input: &'a [u8],
    /// Flags that follow each other share a byte: that byte, and the next flag's mask.
    flags: (u8, u8),
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        let flags = (0, 0);
        Self { input, flags }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.input
    }

    pub fn read<T: Field<'a>>(&mut self) -> Result<T, DecodeError> {
        T::read(self)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.flags = (0, 0);
        self.input.split_off(..length).ok_or(DecodeError::Truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        self.take(N)?.try_into().map_err(|_| DecodeError::Truncated)
    }

    pub fn finish(self) -> Result<(), DecodeError> {
        let is_used_up = self.input.is_empty();
        is_used_up.then_some(()).ok_or(DecodeError::TrailingBytes)
    }
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// The next flag's bit in the last byte, or zero if that flag needs a new byte.
    flag_mask: u8,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, flag_mask: 0 }
    }

    pub fn write<'b>(&mut self, field: impl Field<'b>) -> &mut Self {
        field.write(self);
        self
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.flag_mask = 0;
        self.out.extend_from_slice(bytes);
    }

    /// Puts the length of what `fill` writes before it, in four bytes.
    pub fn sized(&mut self, fill: impl FnOnce(&mut Self)) {
        self.put(&[0; 4]);
        let start = self.out.len();
        fill(self);
        let length = (self.out.len() - start) as u32;
        self.out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

pub trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
    fn write(self, writer: &mut Writer<'_>);
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.array().map(Self::from_be_bytes)
            }

            fn write(self, writer: &mut Writer<'_>) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

impl Field<'_> for bool {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (byte, mask) = match reader.flags {
            (_, 0) => (reader.read()?, 1),
            shared => shared,
        };
        reader.flags = (byte, mask << 1);
        Ok(byte & mask != 0)
    }

    fn write(self, writer: &mut Writer<'_>) {
        if writer.flag_mask == 0 {
            writer.put(&[0]);
            writer.flag_mask = 1;
        }
        if let (true, Some(byte)) = (self, writer.out.last_mut()) {
            *byte |= writer.flag_mask;
        }
        writer.flag_mask <<= 1;
    }
}

/// A short string that need not be text. Writing cuts it at 255 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Short<'a>(pub &'a [u8]);

impl<'a> Field<'a> for Short<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length: u8 = reader.read()?;
        reader.take(length.into()).map(Self)
    }

    fn write(self, writer: &mut Writer<'_>) {
        let length = u8::try_from(self.0.len()).unwrap_or(u8::MAX);
        writer.write(length).put(&self.0[..length.into()]);
    }
}

/// A short string. Writing cuts it at the last character that fits in 255 bytes.
impl<'a> Field<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        str::from_utf8(reader.read::<Short<'_>>()?.0).map_err(|_| DecodeError::NotUtf8)
    }

    fn write(self, writer: &mut Writer<'_>) {
        let length = self.floor_char_boundary(u8::MAX.into());
        writer.write(Short(&self.as_bytes()[..length]));
    }
}

/// A long string.
impl<'a> Field<'a> for &'a [u8] {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length: u32 = reader.read()?;
        reader.take(length as usize)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.len() as u32).put(self);
    }
}
