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

    pub(super) fn lost_last_consumer(&mut self, parting: Parting, context: &mut Context<Self>) {
        if !self.queue.options.auto_delete {
            return;
        }
        let delete = |actor: &mut Self, _: &mut Context<Self>| {
            actor.node.propose_in_background(Command::DeleteQueue(actor.queue.id));
        };
        match parting {
            Parting::ClientLeft => delete(self, context),
            Parting::Interrupted => {
                let delete_if_leased = move |actor: &mut Self, context: &mut Context<Self>| {
                    // Without a lease, the consumers may be with a new owner.
                    if actor.node.cluster.holds_lease() && actor.node.owns(actor.queue.id, actor.epoch) {
                        delete(actor, context);
                    } else {
                        actor.lost_last_consumer(parting, context);
                    }
                };
                self.auto_delete.countdown = Some(context.run_later(GRACE, delete_if_leased));
            }
        }
    }
}
