//! A client's frame, and its headers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;

use super::failure::Failure;
use super::version::Version;

/// For a name, an id or a property.
pub(super) const MAX_SHORT_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Connect,
    /// A CONNECT whose headers have escapes.
    Stomp,
    Send,
    Subscribe,
    Unsubscribe,
    Ack,
    Nack,
    Begin,
    Commit,
    Abort,
    Disconnect,
}

pub(super) const COMMANDS: [(&str, Command); 11] = [
    ("SEND", Command::Send),
    ("ACK", Command::Ack),
    ("NACK", Command::Nack),
    ("CONNECT", Command::Connect),
    ("STOMP", Command::Stomp),
    ("SUBSCRIBE", Command::Subscribe),
    ("UNSUBSCRIBE", Command::Unsubscribe),
    ("BEGIN", Command::Begin),
    ("COMMIT", Command::Commit),
    ("ABORT", Command::Abort),
    ("DISCONNECT", Command::Disconnect),
];

#[derive(Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub command: Command,
    /// Of a repeated one, the first counts.
    pub(super) headers: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// `head` is the lines before the body.
    pub(super) fn parse(
        command: Command,
        head: &'a [u8],
        body: &'a [u8],
        version: Version,
    ) -> Result<Self, Failure> {
        let head = str::from_utf8(head).map_err(|_| Failure::bad_frame("headers must be UTF-8"))?;
        let read = |text: &'a str| match (version, command) {
            (Version::V1_0, _) => Ok(text.trim_start_matches(' ').into()),
            (_, Command::Connect) => Ok(text.into()),
            _ => unescaped(text),
        };
        let mut headers = BTreeMap::new();
        for line in head.lines().skip(1).filter(|line| !line.is_empty()) {
            let (name, value) = line.split_once(':').ok_or_else(|| {
                Failure::bad_frame("a header has no colon; an empty line must come before the body")
            })?;
            headers.entry(read(name)?).or_insert(read(value)?);
        }
        Ok(Self {
            command,
            headers,
            body,
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(AsRef::as_ref)
    }

    pub fn short(&self, name: &str) -> Result<Option<&str>, Failure> {
        match self.header(name) {
            Some(text) if text.len() > MAX_SHORT_BYTES => Err(Failure::invalid_header(
                name,
                format_args!("at most {MAX_SHORT_BYTES} bytes long"),
            )),
            text => Ok(text),
        }
    }

    pub fn required(&self, name: &str) -> Result<&str, Failure> {
        self.short(name)?.ok_or_else(|| {
            Failure::new(
                "Missing header",
                format_args!("this frame must have the header {name}"),
            )
        })
    }

    /// Python writes `True`.
    pub fn flag(&self, name: &str) -> Result<Option<bool>, Failure> {
        let read = |text: &str| {
            text.trim()
                .to_ascii_lowercase()
                .parse()
                .map_err(|_| Failure::invalid_header(name, "true or false"))
        };
        self.header(name).map(read).transpose()
    }

    pub fn number<N: FromStr>(&self, name: &str, rule: &str) -> Result<Option<N>, Failure> {
        let read = |text: &str| {
            text.trim()
                .parse()
                .map_err(|_| Failure::invalid_header(name, rule))
        };
        self.header(name).map(read).transpose()
    }
}

fn unescaped(text: &str) -> Result<Cow<'_, str>, Failure> {
    if !text.contains('\\') {
        return Ok(text.into());
    }
    let (mut plain, mut characters) = (String::with_capacity(text.len()), text.chars());
    while let Some(character) = characters.next() {
        plain.push(match character {
            '\\' => match characters.next() {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('c') => ':',
                Some('\\') => '\\',
                _ => {
                    return Err(Failure::bad_frame(
                        r"a backslash in a header must begin \n, \r, \c or \\",
                    ));
                }
            },
            other => other,
        });
    }
    Ok(plain.into())
}
