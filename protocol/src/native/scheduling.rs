//! The commands on schedules and delayed messages.

use super::field::fields;
use super::{Code, Failure, Verb};
use crate::MessageId;
use crate::encoding::Raw;

const MAX_SCHEDULE_BYTES: usize = 64 << 10;
const NAME: (&str, Code) = ("name", Code::InvalidSchedule);

pub enum Scheduling {
    /// `definition` is the whole payload, in JSON.
    Put {
        name: String,
        definition: Vec<u8>,
    },
    Delete {
        name: String,
    },
    List,
    CancelDelayed(MessageId),
}

impl Scheduling {
    pub(super) fn parse(verb: Verb, payload: Raw<'_>) -> Result<Self, Failure> {
        let name = || fields(payload, [NAME])?[0].name();
        Ok(match verb {
            Verb::SchedulePut => {
                let rule = || {
                    Code::InvalidSchedule
                        .because("a schedule must be convertible to JSON of at most 64 KiB")
                };
                let small = Some(payload).filter(|raw| raw.bytes().len() <= MAX_SCHEDULE_BYTES);
                let definition = small.and_then(Raw::to_json).ok_or_else(rule)?.into_owned();
                Self::Put {
                    name: name()?,
                    definition,
                }
            }
            Verb::ScheduleDelete => Self::Delete { name: name()? },
            Verb::CancelDelayed => {
                let [id] = fields(payload, [("messageId", Code::InvalidMessageId)])?;
                let parsed = MessageId::parse(id.text()?.trim());
                Self::CancelDelayed(parsed.ok_or_else(|| {
                    id.invalid("must be the UUID that a delayed PUBLISH returned")
                })?)
            }
            _ => Self::List,
        })
    }
}
