//! The operations that wait for space in the next commit, and whether the queue takes any more.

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
}

impl Pending {
    pub fn is_closing(&self) -> bool {
        self.phase != Phase::Serving
    }

    pub fn begin_closing(&mut self) {
        if let Phase::Serving | Phase::BeingDeleted = self.phase {
            self.phase = Phase::Closing;
        }
    }
}
