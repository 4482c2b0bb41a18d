//! Finds where a frame ends. It looks at each byte once, however slowly the frame arrives.

use bytes::{Buf, BytesMut};
use memchr::{memchr, memchr2_iter};

use super::failure::Failure;
use super::frame::{COMMANDS, Command, Frame};
use super::version::Version;
use crate::{Excess, MessageLimits};

#[derive(Default)]
pub struct Decoder {
    /// How much of the input is known not to have the end that is sought.
    searched: usize,
    head_bytes: Option<usize>,
    body_bytes: Option<usize>,
}

impl Decoder {
    /// The frame at the start of the input, once it is whole. Only heartbeats are removed.
    pub fn peek<'a>(
        &mut self,
        input: &'a mut BytesMut,
        version: Version,
        limits: MessageLimits,
    ) -> Result<Option<Frame<'a>>, Failure> {
        let between_frames = input
            .iter()
            .take_while(|byte| b"\r\n\0".contains(byte))
            .count();
        input.advance(between_frames);
        let input = &input[..];
        let Some(command) = command_in(input)? else {
            return Ok(None);
        };
        let (head_bytes, parsed) = match self.head_bytes {
            Some(length) => (length, None),
            None => {
                let Some(length) = self.find_empty_line(input, limits)? else {
                    return Ok(None);
                };
                let frame = Frame::parse(command, &input[..length], &[], version)?;
                (self.head_bytes, self.searched) = (Some(length), length);
                self.body_bytes = frame.number("content-length", "a number of bytes")?;
                (length, Some(frame))
            }
        };
        let Some(body) = self.find_body(input, head_bytes, limits)? else {
            return Ok(None);
        };
        match parsed {
            Some(frame) => Ok(Some(Frame { body, ..frame })),
            None => Frame::parse(command, &input[..head_bytes], body, version).map(Some),
        }
    }

    /// Removes the frame that `peek` has returned.
    pub fn pop(&mut self, input: &mut BytesMut) {
        input.advance(self.frame_bytes().unwrap_or(0));
        *self = Self::default();
    }

    /// Of the frame that is arriving, if it has said.
    pub fn frame_bytes(&self) -> Option<usize> {
        self.head_bytes?
            .checked_add(self.body_bytes?)?
            .checked_add(1)
    }

    fn find_empty_line(
        &mut self,
        input: &[u8],
        limits: MessageLimits,
    ) -> Result<Option<usize>, Failure> {
        let within_limit = &input[..input.len().min(limits.header_bytes)];
        let start = std::mem::replace(&mut self.searched, within_limit.len());
        for place in memchr2_iter(b'\n', 0, &within_limit[start..]).map(|place| start + place) {
            match &input[..=place] {
                [.., 0] => {
                    return Err(Failure::bad_frame(
                        "a frame must have an empty line after its headers, and no NUL before that",
                    ));
                }
                [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n'] => return Ok(Some(place + 1)),
                _ => {}
            }
        }
        match input.len() >= limits.header_bytes {
            true => Err(Failure::bad_frame(Excess::HeaderBytes(limits.header_bytes))),
            false => Ok(None),
        }
    }

    fn find_body<'a>(
        &mut self,
        input: &'a [u8],
        start: usize,
        limits: MessageLimits,
    ) -> Result<Option<&'a [u8]>, Failure> {
        if self.body_bytes.is_none() {
            let from = std::mem::replace(&mut self.searched, input.len());
            self.body_bytes = memchr(0, &input[from..]).map(|place| from + place - start);
        }
        let length = self.body_bytes.unwrap_or(input.len() - start);
        limits
            .check_body(length as u64)
            .map_err(Failure::bad_frame)?;
        match input.get(start + length) {
            None => Ok(None),
            Some(0) => Ok(Some(&input[start..start + length])),
            Some(_) => Err(Failure::bad_frame(
                "no NUL follows the body; content-length must count bytes, not characters",
            )),
        }
    }
}

/// What is not STOMP is refused at its first bytes.
fn command_in(input: &[u8]) -> Result<Option<Command>, Failure> {
    let mut may_become_one = false;
    for (name, command) in COMMANDS {
        match input.strip_prefix(name.as_bytes()) {
            Some([b'\n', ..] | [b'\r', b'\n', ..]) => return Ok(Some(command)),
            Some([b'\r']) => may_become_one = true,
            _ => may_become_one |= name.as_bytes().starts_with(input),
        }
    }
    let unknown = || {
        Failure::new(
            "Bad command",
            "a frame must begin with a command of STOMP, such as CONNECT or SEND",
        )
    };
    may_become_one.then_some(None).ok_or_else(unknown)
}
