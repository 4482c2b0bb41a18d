//! What the rules ask the database for, and what it answers.

use std::ops::Range;

use postern_protocol::{Message, OrderKey, Timestamp};

use super::consumers::ConsumerKey;
use crate::{CachedRow, Delayed, Listed, Location, RowSummary, Seq, TimeKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// These four bring rows, up to a number of bytes.
    Page(Range<Seq>, usize),
    /// A page without the messages of these keys.
    PagePast(Range<Seq>, usize, Vec<OrderKey>),
    Returned(Vec<Seq>, usize),
    StreamPage(ConsumerKey, Range<Seq>, usize),
    /// These five bring summaries.
    Dead(Vec<Seq>),
    /// The first so many of each key, within its range.
    OfKeys(Vec<(OrderKey, Range<Seq>)>, usize),
    Expiring(TimeKey, Timestamp),
    ToPurge(Range<Seq>),
    Oldest(Range<Seq>, usize),
    Due {
        start: TimeKey,
        until: Timestamp,
        max_bytes: usize,
    },
    Seek(ConsumerKey, Timestamp),
    At(Location),
    /// Which of these delayed messages are there.
    Delayed(Vec<TimeKey>),
}

impl Read {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Page(_, bytes)
            | Self::PagePast(_, bytes, _)
            | Self::Returned(_, bytes)
            | Self::StreamPage(.., bytes) => *bytes,
            Self::Due { max_bytes, .. } => *max_bytes,
            Self::Expiring(..) | Self::ToPurge(_) | Self::Oldest(..) | Self::OfKeys(..) => 0,
            Self::Dead(_) | Self::Seek(..) | Self::At(_) | Self::Delayed(_) => 0,
        }
    }
}

pub type Due = Delayed<Message>;

#[derive(Default)]
pub struct Found {
    pub rows: Vec<CachedRow>,
    pub summaries: Vec<RowSummary>,
    pub due: Vec<Due>,
    /// The delayed messages to delete undelivered: those of `due` that are cancelled, or those that were asked for.
    pub unwanted: Vec<TimeKey>,
    /// The first delayed message that is not due. It is looked up only if none is.
    pub next_due: Option<TimeKey>,
    pub offset: Option<Seq>,
    pub listed: Option<Listed>,
}

impl Found {
    /// The size of the messages that have been read in order to be written again.
    pub fn bytes_in_transit(&self) -> usize {
        let due = self.due.iter().map(|delayed| &delayed.contents);
        due.chain(self.listed.iter().map(|listed| &listed.message))
            .map(Message::size)
            .sum()
    }
}
