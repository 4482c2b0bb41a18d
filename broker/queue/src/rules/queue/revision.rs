//! An operator's change to one dead or delayed message, of which only the database knows.

use super::messages::Messages;
use crate::rules::context::Context;
use crate::rules::reads::Read;
use crate::{Listed, Location};

#[derive(Default)]
pub struct Revision {
    /// The message to read, and whether it is then kept.
    asked: Option<(Location, bool)>,
    /// Once it has been read.
    was_there: Option<bool>,
    /// The last commit that carries one out. Until it has succeeded, a read could bring the same row again.
    commit: u64,
}

impl Revision {
    /// Returns whether the message was there, once that has been read.
    pub fn ask(&mut self, location: Location, keeps: bool) -> Option<bool> {
        self.asked = self.was_there.is_none().then_some((location, keeps));
        self.was_there.take()
    }

    pub fn next_read(&self, cx: &Context) -> Option<Read> {
        let (location, _) = self.asked?;
        let may_read = self.commit <= cx.batch.last_committed() && cx.delays.may_read(cx.batch);
        may_read.then_some(Read::At(location))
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
        if !keeps {
            cx.batch.totals.discarded += 1;
        } else if matches!(found.location, Location::Delayed(_)) && found.failures > 0 {
            messages.enqueue(found.message, found.failures, found.expires_at, cx);
        } else {
            messages.enqueue_new(found.message.readdressed(None, None), cx);
        }
    }
}
