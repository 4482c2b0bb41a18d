//! An operator's change to one dead or delayed message, of which only the database knows.

use super::{Read, Rules};
use crate::{Listed, Location};

#[derive(Default)]
pub struct Revision {
    step: Step,
    /// The last commit that carries one out. Until it has succeeded, a read could bring the same row again.
    commit: u64,
}

#[derive(Clone, Copy, Default)]
enum Step {
    #[default]
    None,
    Reading {
        location: Location,
        keeps: bool,
    },
    Done {
        was_there: bool,
    },
}

impl Rules {
    /// Returns whether the message was there, once that has been read.
    pub fn revise(&mut self, location: Location, keeps: bool) -> Option<bool> {
        match std::mem::replace(&mut self.revision.step, Step::Reading { location, keeps }) {
            Step::Done { was_there } => {
                self.revision.step = Step::None;
                Some(was_there)
            }
            Step::None | Step::Reading { .. } => None,
        }
    }

    pub(super) fn read_for_revision(&self) -> Option<Read> {
        let Step::Reading { location, .. } = self.revision.step else {
            return None;
        };
        (self.revision.commit.max(self.delays.woken_in) <= self.committed_version)
            .then_some(Read::At(location))
    }

    pub(super) fn finish_revision(&mut self, found: Option<Listed>) {
        let keeps = matches!(self.revision.step, Step::Reading { keeps: true, .. });
        self.revision.step = Step::Done {
            was_there: found.is_some(),
        };
        let Some(Listed {
            location,
            failures,
            expires_at,
            message,
            ..
        }) = found
        else {
            return;
        };
        match location {
            Location::Delayed(key) => self.delete_delayed(key),
            Location::Dead(seq) => {
                self.dead = self.dead.saturating_sub(1);
                self.delete(seq, message.size());
            }
            Location::Queued(_) => return,
        }
        self.revision.commit = self.version + 1;
        match location {
            _ if !keeps => self.pending_totals.discarded += 1,
            Location::Delayed(_) if failures > 0 => self.enqueue(message, failures, expires_at),
            _ => self.enqueue_new(message.readdressed(None, None)),
        }
    }
}
