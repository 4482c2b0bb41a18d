//! A message as a queue knows it. Of a large one it keeps an outline, and leaves the rest in the database.

use postern_memory::SMALL_BYTES;
use postern_protocol::death::Reason;
use postern_protocol::{Message, MessageId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Row, RowSummary};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Payload {
    Whole(Message),
    Outline(Box<Outline>),
}

/// What a queue's rules need to know of a message.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Outline {
    id: MessageId,
    due_at: Timestamp,
    size: usize,
    body_size: usize,
    may_be_second_copy: bool,
    died_of_its_size: bool,
}

impl Payload {
    /// `head` needs only the message's properties.
    pub fn outline(head: &Message, body_size: usize) -> Self {
        Self::Outline(Box::new(Outline {
            id: head.id(),
            due_at: head.due_at(),
            size: head.properties().len() + body_size,
            body_size,
            may_be_second_copy: head.may_be_second_copy(),
            died_of_its_size: Reason::TooLarge.was_the_last_of(head),
        }))
    }

    /// Only for a message that has a row.
    pub fn reduce_to_outline(&mut self) {
        if let Self::Whole(message) = self {
            *self = Self::outline(message, message.body().len());
        }
    }

    /// The same, unless it is small or within `bytes`.
    pub fn reduce_unless_within(&mut self, bytes: usize) {
        if self.size() > bytes.max(SMALL_BYTES) {
            self.reduce_to_outline();
        }
    }

    pub fn whole(&self) -> Option<&Message> {
        match self {
            Self::Whole(message) => Some(message),
            Self::Outline(_) => None,
        }
    }

    pub fn id(&self) -> MessageId {
        self.either(Message::id, |outline| outline.id)
    }

    pub fn due_at(&self) -> Timestamp {
        self.either(Message::due_at, |outline| outline.due_at)
    }

    /// Of the whole message, wherever that is.
    pub fn size(&self) -> usize {
        self.either(Message::size, |outline| outline.size)
    }

    pub fn body_size(&self) -> usize {
        self.either(|message| message.body().len(), |outline| outline.body_size)
    }

    pub fn may_be_second_copy(&self) -> bool {
        self.either(Message::may_be_second_copy, |it| it.may_be_second_copy)
    }

    /// Whether it is a dead letter because it fitted no consumer's frames.
    pub fn died_of_its_size(&self) -> bool {
        let of_whole = |message: &Message| Reason::TooLarge.was_the_last_of(message);
        self.either(of_whole, |outline| outline.died_of_its_size)
    }

    fn either<T>(&self, of_whole: impl Fn(&Message) -> T, of_outline: impl Fn(&Outline) -> T) -> T {
        match self {
            Self::Whole(message) => of_whole(message),
            Self::Outline(outline) => of_outline(outline),
        }
    }
}

/// A row as a queue keeps it at hand.
pub type CachedRow = Row<Payload>;

impl From<Row> for CachedRow {
    fn from(row: Row) -> Self {
        Self {
            seq: row.seq,
            failures: row.failures,
            expires_at: row.expires_at,
            order: row.order,
            message: Payload::Whole(row.message),
        }
    }
}

impl Row {
    pub fn summary(&self) -> RowSummary {
        CachedRow::from(self.clone()).summary()
    }
}

impl CachedRow {
    pub fn summary(&self) -> RowSummary {
        let message = &self.message;
        RowSummary {
            seq: self.seq,
            failures: self.failures,
            expires_at: self.expires_at,
            order: self.order,
            size: message.body_size() as u32,
            since: Some(message.due_at()),
            properties_size: (message.size() - message.body_size()) as u32,
        }
    }
}
