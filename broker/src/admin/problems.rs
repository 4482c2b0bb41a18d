//! What a queue's figures and settings say about why it may need a look.

use postern_catalog::{Catalog, Queue};
use postern_protocol::{Overflow, QueueArguments, QueueKind, Timestamp};
use postern_queue::Levels;
use serde::Serialize;

use super::dead_ends::dead_end_of;
use super::{Figures, MessageState, counted};

const STALLED_SECONDS: u64 = 30;
/// A ready message that has waited this long beside a consumer is worth a look.
const LONG_WAIT_SECONDS: u64 = 60;
/// More than a queue holds, so that a worse kind of problem always comes first.
const WEIGHT_OF_A_KIND: u64 = 1_000_000_000_000;

/// The worst comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Code {
    FallingBehind,
    NoConsumer,
    Stalled,
    Dead,
    DeadLettersDropped,
    Full,
    Down,
}

#[derive(Serialize)]
pub struct Problem {
    code: Code,
    severity: &'static str,
    label: &'static str,
    title: String,
    text: String,
    /// The messages that would show more.
    browse: Option<MessageState>,
    /// How many it concerns.
    #[serde(skip)]
    messages: u64,
}

impl Problem {
    fn new(code: Code, messages: u64, title: impl Into<String>, text: impl Into<String>) -> Self {
        let (label, browse) = match code {
            Code::FallingBehind => ("falling behind", None),
            Code::NoConsumer => ("no consumer", Some(MessageState::Ready)),
            Code::Stalled => ("stalled", Some(MessageState::InFlight)),
            Code::Dead => ("dead messages", Some(MessageState::Dead)),
            Code::DeadLettersDropped => ("drops dead letters", None),
            Code::Full => ("full", None),
            Code::Down => ("down", None),
        };
        let severity = if code >= Code::Dead {
            "error"
        } else {
            "warning"
        };
        Self {
            code,
            severity,
            label,
            title: title.into(),
            text: text.into(),
            browse,
            messages,
        }
    }

    /// Higher for a worse kind, and then for more messages.
    pub fn weight(&self) -> u64 {
        (self.code as u64 + 1) * WEIGHT_OF_A_KIND + self.messages
    }
}

/// The worst first. Without figures, the queue's owner is not serving it.
pub fn problems_of(
    catalog: &Catalog,
    queue: &Queue,
    arguments: &QueueArguments,
    figures: Option<&Figures>,
    now: Timestamp,
) -> Vec<Problem> {
    let Some(figures @ Figures { levels, .. }) = figures else {
        let text = "The node that owns this queue is not serving it. The messages are still in the database; check the nodes and the database.";
        return vec![Problem::new(Code::Down, 0, "This queue is down", text)];
    };
    if arguments.kind == QueueKind::Stream {
        return Vec::new();
    }
    let dropping = dead_end_of(catalog, queue).map(|cause| {
        let text = format!(
            "Messages that it rejects, lets expire or gives up on are not passed on, since {cause}."
        );
        Problem::new(
            Code::DeadLettersDropped,
            levels.messages(),
            "Its dead letters reach no queue",
            text,
        )
    });
    let dead = (levels.dead > 0).then(|| {
        let text = "These messages failed too many times, and stay in this queue until they are replayed or deleted.";
        Problem::new(
            Code::Dead,
            levels.dead,
            counted(levels.dead, "dead message"),
            text,
        )
    });
    [
        full(arguments, levels),
        dropping,
        dead,
        unconsumed(figures, now).filter(|_| !is_celerys_delay_queue(&queue.name)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Celery parks a delayed task there, with no consumer, until it expires into the next queue.
fn is_celerys_delay_queue(name: &str) -> bool {
    let level = name.rsplit_once("celery_delayed_");
    level.is_some_and(|(_, level)| level.parse::<u8>().is_ok())
}

fn full(arguments: &QueueArguments, levels: &Levels) -> Option<Problem> {
    let average_size = levels.ready_bytes.checked_div(levels.ready)?;
    let (title, which) = match (arguments.max_length, arguments.max_length_bytes) {
        (Some(limit), _) if levels.ready >= limit => (
            format!("At its limit of {}", counted(limit, "message")),
            "A new message",
        ),
        (_, Some(limit)) if levels.ready_bytes + average_size > limit => (
            format!(
                "At {} of its {}",
                levels.ready_bytes,
                counted(limit, "byte")
            ),
            "Another message of their average size",
        ),
        _ => return None,
    };
    let text = match arguments.overflow {
        Overflow::DropHead => format!("{which} pushes out the oldest."),
        _ => format!("{which} is refused."),
    };
    Some(Problem::new(Code::Full, levels.ready, title, text))
}

fn unconsumed(figures: &Figures, now: Timestamp) -> Option<Problem> {
    let Figures {
        levels,
        rates: [publishes, _, acks, _],
        seconds_unsettled,
        ..
    } = *figures;
    let has_waited = levels
        .oldest
        .is_some_and(|oldest| now.since(oldest).as_secs() >= LONG_WAIT_SECONDS);
    if levels.unacked > 0 && seconds_unsettled >= STALLED_SECONDS {
        let text = format!(
            "The consumers hold {}, and have not acknowledged or rejected any for {seconds_unsettled} s.",
            counted(levels.unacked, "message")
        );
        Some(Problem::new(
            Code::Stalled,
            levels.unacked + levels.ready,
            "The consumers are not acknowledging",
            text,
        ))
    } else if levels.ready > 0 && levels.consumers == 0 {
        let text = format!(
            "Nothing is subscribed to take the {}.",
            counted(levels.ready, "ready message")
        );
        Some(Problem::new(
            Code::NoConsumer,
            levels.ready,
            "No consumer is attached",
            text,
        ))
    } else if levels.ready > 0 && has_waited && acks < publishes {
        Some(Problem::new(
            Code::FallingBehind,
            levels.ready,
            "The consumers are falling behind",
            "Messages arrive faster than they are acknowledged.",
        ))
    } else {
        None
    }
}
