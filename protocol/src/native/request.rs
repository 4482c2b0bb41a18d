//! The envelope around a command.

use std::borrow::Cow;

use super::{Code, Command, Failure, VERSION, Verb};
use crate::Timestamp;
use crate::encoding::{Encoding, Raw};

const MAX_REQUEST_ID_CHARS: usize = 128;

pub struct Request<'a> {
    pub id: Cow<'a, str>,
    command: Cow<'a, str>,
    payload: Raw<'a>,
}

/// A frame that is not a command. The broker closes the connection over it.
#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    pub request_id: Option<String>,
    pub cause: String,
}

impl Violation {
    pub fn new(request_id: Option<&str>, cause: impl std::fmt::Display) -> Self {
        Self {
            request_id: request_id.map(str::to_owned),
            cause: cause.to_string(),
        }
    }
}

impl<'a> Request<'a> {
    pub fn parse(encoding: Encoding, frame: &'a [u8]) -> Result<Self, Violation> {
        let keys = ["version", "type", "command", "requestId", "payload"];
        let nameless = |cause: &str| Violation::new(None, cause);
        let [version, kind, command, id, payload] = Raw::parse_and_pick(encoding, frame, keys)
            .map_err(|error| nameless(&format!("the frame cannot be read: {error}")))?
            .ok_or_else(|| nameless("a frame must be an object"))?;
        let id = id
            .and_then(Raw::as_text)
            .filter(|id| (1..=MAX_REQUEST_ID_CHARS).contains(&id.chars().count()))
            .ok_or_else(|| nameless("requestId must be a string of 1 to 128 characters"))?;

        let violation = |cause: &str| Violation::new(Some(&id), cause);
        if version.and_then(Raw::as_u64) != Some(VERSION.into()) {
            return Err(violation("version must be 1"));
        }
        if kind.and_then(Raw::as_text).as_deref() != Some("COMMAND") {
            return Err(violation("type must be \"COMMAND\""));
        }
        let command = command.and_then(Raw::as_text);
        let command = command.ok_or_else(|| violation("command must be a string"))?;
        let payload = payload.filter(|raw| raw.is_object());
        let payload = payload.ok_or_else(|| violation("payload must be an object"))?;
        Ok(Self {
            id,
            command,
            payload,
        })
    }

    pub fn verb(&self) -> Result<Verb, Failure> {
        Verb::parse(&self.command).ok_or_else(|| {
            let name: String = self.command.chars().take(64).collect();
            Code::UnknownCommand.because(format_args!("there is no command {name:?}"))
        })
    }

    /// [`Self::command_at`] the system clock's time.
    #[expect(clippy::disallowed_methods, reason = "for programs other than a node")]
    pub fn command(&self) -> Result<Command<'a>, Failure> {
        self.command_at(Timestamp::now)
    }

    /// `now` is called only for a CONSUME that gives an offset, which may be an age.
    pub fn command_at(&self, now: impl Fn() -> Timestamp) -> Result<Command<'a>, Failure> {
        Command::parse(self.verb()?, self.payload, now)
    }
}
