//! What the rules ask the database for, and what it answers.

use std::ops::Range;

use postern_protocol::{Message, Timestamp};

use super::consumers::ConsumerKey;
use crate::{CachedRow, Delayed, Listed, Location, RowSummary, Seq, TimeKey};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// These three bring rows, up to a number of bytes.
    Page(Range<Seq>, usize),
    Returned(Vec<Seq>, usize),
    StreamPage(ConsumerKey, Range<Seq>, usize),
    /// These four bring summaries.
    Dead(Vec<Seq>),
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
}

impl Read {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Page(_, bytes) | Self::Returned(_, bytes) | Self::StreamPage(.., bytes) => *bytes,
            Self::Due { max_bytes, .. } => *max_bytes,
            Self::Expiring(..) | Self::ToPurge(_) | Self::Oldest(..) => 0,
            Self::Dead(_) | Self::Seek(..) | Self::At(_) => 0,
        }
    }
}

pub type Due = Delayed<Message>;

#[derive(Default)]
pub struct Found {
    pub rows: Vec<CachedRow>,
    pub summaries: Vec<RowSummary>,
    pub due: Vec<Due>,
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
