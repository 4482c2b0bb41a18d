//! An auto-delete queue goes with its last consumer.

use std::time::Duration;

use actix::{AsyncContext, Context, SpawnHandle};
use postern_cluster::catalog::Command;

use super::{Parting, QueueActor};

/// How long consumers that lost their node or their queue's owner have to come back.
const GRACE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct AutoDelete {
    is_marked: bool,
    countdown: Option<SpawnHandle>,
}

impl QueueActor {
    pub(super) fn gained_consumer(&mut self, context: &mut Context<Self>) {
        if let Some(countdown) = self.auto_delete.countdown.take() {
            context.cancel_future(countdown);
        }
        if self.queue.options.auto_delete && !self.queue.consumed && !self.auto_delete.is_marked {
            self.auto_delete.is_marked = true;
            self.node.propose_in_background(Command::MarkConsumed(self.queue.id));
        }
    }

    /// Returns whether the queue is now being deleted.
    pub(super) fn lost_last_consumer(&mut self, parting: Parting, context: &mut Context<Self>) -> bool {
        if !self.queue.options.auto_delete {
            return false;
        }
        match parting {
            Parting::ClientLeft => self.node.propose_in_background(Command::DeleteQueue(self.queue.id)),
            Parting::Interrupted => {
                self.auto_delete.countdown = Some(context.run_later(GRACE, Self::end_grace))
            }
        }
        parting == Parting::ClientLeft
    }

    fn end_grace(&mut self, context: &mut Context<Self>) {
        // Without a lease, the consumers may be with a new owner.
        let is_certain = self.node.cluster.holds_lease() && self.node.owns(self.queue.id, self.epoch);
        if self
            .lost_last_consumer(if is_certain { Parting::ClientLeft } else { Parting::Interrupted }, context)
            && let Some(running) = &mut self.running
        {
            running.await_deletion();
        }
    }
}
