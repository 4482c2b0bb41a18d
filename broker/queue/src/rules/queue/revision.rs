//! An operator's changes to dead and delayed messages, of which only the database knows.

use super::messages::Messages;
use crate::rules::context::Context;
use crate::rules::reads::Read;
use crate::{Listed, Location, RowSummary, Seq};

#[derive(Default)]
pub struct Revision {
    /// The message to read, and whether it is then kept.
    asked: Option<(Location, bool)>,
    /// Once it has been read.
    was_there: Option<bool>,
    /// The dead messages that a move asks for and, once they have been read, those that are there.
    dead: Option<(Vec<Seq>, Option<Vec<RowSummary>>)>,
    /// The last commit that carries one out. Until it has succeeded, a read could bring the same row again.
    commit: u64,
}

impl Revision {
    /// Returns whether the message was there, once that has been read.
    pub fn ask(&mut self, location: Location, keeps: bool) -> Option<bool> {
        self.asked = self.was_there.is_none().then_some((location, keeps));
        self.was_there.take()
    }

    /// Those of these messages that are dead, in order, once that has been read. The open batch must delete them.
    pub fn take_dead(&mut self, seqs: Vec<Seq>, cx: &Context) -> Option<Vec<RowSummary>> {
        match self.dead.take() {
            Some((asked, Some(found))) if asked == seqs => {
                // A batch with no change is never committed.
                if !found.is_empty() {
                    self.commit = cx.batch.version();
                }
                return Some(found);
            }
            _ => self.dead = Some((seqs, None)),
        }
        None
    }

    pub fn found_dead(&mut self, seqs: Vec<Seq>, found: Vec<RowSummary>) {
        self.dead = Some((seqs, Some(found)));
    }

    pub fn next_read(&self, cx: &Context) -> Option<Read> {
        let read = match (self.asked, &self.dead) {
            (Some((location, _)), _) => Read::At(location),
            (None, Some((seqs, None))) => Read::Dead(seqs.clone()),
            _ => return None,
        };
        let may_read = self.commit <= cx.batch.last_committed() && cx.delays.may_read(cx.batch);
        may_read.then_some(read)
    }

    pub fn finish(&mut self, found: Option<Listed>, messages: &mut Messages, cx: &mut Context) {
        let keeps = self.asked.take().is_some_and(|(_, keeps)| keeps);
        self.was_there = Some(found.is_some());
        let Some(found) = found else { return };
        match found.location {
            Location::Delayed(key) => cx.delays.delete(key, cx.batch),
            Location::Dead(seq) => messages.delete_dead(seq, found.message.size(), cx),
            Location::Queued(_) => return,
        }
        self.commit = cx.batch.version();
        self.dead = None;
        if !keeps {
            cx.batch.totals.discarded += 1;
        } else if matches!(found.location, Location::Delayed(_)) && found.failures > 0 {
            messages.enqueue(found.message, found.failures, found.expires_at, cx);
        } else {
            messages.enqueue_new(found.message.readdressed(None, None), cx);
        }
    }
}
