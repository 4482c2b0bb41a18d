//! The operations that wait for space in the next commit, and whether the queue takes any more.

use std::cmp::Reverse;
use std::collections::VecDeque;

use postern_queue::{AttachmentId, Fate, Operation};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Serving,
    /// Takes nothing more, so that whoever waits hears of the deletion first.
    BeingDeleted,
    Closing,
    LastCommit,
}

#[derive(Default)]
pub(super) struct Pending {
    pub phase: Phase,
    /// The sessions' credit bounds it.
    pub waiting: VecDeque<(AttachmentId, Operation)>,
    /// Of the settlements at the head, if they take several commits.
    pub fates: Vec<Fate>,
    /// Who has asked for the purge that is under way. It asks nothing else, so later operations need not wait.
    pub purger: Option<AttachmentId>,
}

impl Pending {
    pub fn is_closing(&self) -> bool {
        self.phase != Phase::Serving
    }

    /// Whether the next operation says what a consumer holds, which must be known before anything is delivered.
    pub fn is_resuming(&self) -> bool {
        self.waiting
            .front()
            .is_some_and(|(_, operation)| operation.is_resuming())
    }

    /// None of the operations may have been begun. The first consumer to resume becomes the single active one.
    pub fn put_resumptions_first(&mut self) {
        self.waiting
            .make_contiguous()
            .sort_by_key(|(_, operation)| match operation {
                Operation::Hold(_) => (0, None),
                Operation::Resume(resumption) => {
                    let priority = resumption.subscriptions.first().map(|it| it.terms.priority);
                    (1, Some(Reverse((resumption.activated, priority))))
                }
                _ => (2, None),
            });
    }

    pub fn begin_closing(&mut self) {
        if let Phase::Serving | Phase::BeingDeleted = self.phase {
            self.phase = Phase::Closing;
        }
    }
}
