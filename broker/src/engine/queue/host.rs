//! What the parts of a running queue may ask of its actor, and what comes back to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use actix::SpawnHandle;
use postern_memory::Reservation;
use postern_protocol::{KeyDigest, Timestamp};
use postern_queue::rules::{Found, Read};
use postern_queue::{AttachmentId, CallerId, Reply, RowSummary};
use postern_store::{Progress, StoreError};

use super::due_handoffs::Due;
use super::mailbox::AttachedSessions;
use super::owned::OwnedQueue;

/// Timers are set again at least this often, however far off their time is.
pub(super) const LONGEST_TIMER: Duration = Duration::from_secs(3600);

/// The actor implements it, so that no part needs to know the actor or its context.
pub(super) trait Host {
    fn owned(&self) -> &Arc<OwnedQueue>;
    fn attachments(&mut self) -> &mut AttachedSessions;
    /// The outcome goes to `Running::on_event`, and a flush follows.
    fn spawn(&mut self, work: impl Future<Output = Event> + 'static);
    /// The timer goes to `Running::on_timer`.
    fn set_timer(&mut self, after: Duration, timer: Timer) -> SpawnHandle;
    fn cancel_timer(&mut self, handle: SpawnHandle);
    /// The flush runs once the mailbox has drained, so that everything in it shares one commit.
    fn schedule_flush(&mut self);
    fn stop(&mut self);

    fn reply(&mut self, attachment: AttachmentId, reply: Reply) {
        if let Some(session) = self.attachments().get(&attachment) {
            session.send(reply);
        }
    }
}

pub(super) enum Event {
    /// With the version of the state that it stores.
    Committing(u64, Result<Progress, StoreError>),
    RowsFound(Vec<RowSummary>),
    KeysFound(Vec<(KeyDigest, Timestamp)>),
    ReadDone(Read, Box<Found>, Reservation),
    Swept(Result<Due, StoreError>),
    SweepMemoryGranted(Reservation),
    LeaseHeld,
    RollCalled(Option<BTreeSet<CallerId>>),
    Deleted,
}

pub(super) enum Timer {
    /// The rules have something to do at this time.
    Alarm,
    AckWait,
    /// The last owner's consumers have had time to subscribe again.
    Resubscription,
    /// What the queue keeps in order to know repeats has grown a minute older.
    Minute,
    /// The consumers of an auto-delete queue have had time to come back.
    Grace,
    Expiry,
    /// The session that asked for a deletion has had time to propose it.
    Deletion,
}
