//! What an operation has to wait for before the rules can judge it.

use actix::Context;

use super::running::{LookUp, Running, retry};
use super::{Arrival, Operation, QueueActor, Settlement};

/// One look-up serves the waiting publishes too, up to this many keys.
const MAX_KEYS_AHEAD: usize = 4096;

impl QueueActor {
    /// If it is not, whatever is missing has been asked for, and a flush follows its arrival.
    pub(super) fn is_ready_for(
        &self,
        running: &mut Running,
        operation: &Operation,
        context: &mut Context<Self>,
    ) -> bool {
        match operation {
            Operation::Settle { settlements, .. } => self.knows_settled(running, settlements, context),
            Operation::Publish(arrivals) => {
                // No commit would show that a broadcast went to an owner whose consumers have left it.
                let has_broadcast = arrivals.iter().any(|arrival| arrival.message.handling().is_broadcast);
                (!has_broadcast || (!running.is_closing() && self.may_deliver(running, context)))
                    && self.knows_keys(running, arrivals, context)
            }
            _ => true,
        }
    }

    /// A settlement from under an earlier owner waits until the database has said whether its row is still there.
    fn knows_settled(
        &self,
        running: &mut Running,
        settlements: &[Settlement],
        context: &mut Context<Self>,
    ) -> bool {
        if let LookUp::NotAsked = running.look_up {
            let unknown = settlements.iter().filter(|each| running.rules.needs_stub(each));
            let seqs: Vec<_> = unknown.map(|each| each.seq).collect();
            if !seqs.is_empty() {
                running.look_up = LookUp::Asked;
                let (node, queue) = (self.node.clone(), self.queue.id);
                let reading =
                    async move { retry(async || node.store.stubs(queue, seqs.clone()).await).await };
                self.when_done(reading, context, |_, running, stubs, _| {
                    running.look_up = LookUp::Known(stubs);
                    Ok(())
                });
            }
        }
        !matches!(running.look_up, LookUp::Asked)
    }

    fn knows_keys(&self, running: &mut Running, arrivals: &[Arrival], context: &mut Context<Self>) -> bool {
        let knows = arrivals.iter().all(|arrival| running.rules.unknown_key(&arrival.message).is_none());
        if knows || std::mem::replace(&mut running.is_looking_up_keys, true) {
            return knows;
        }
        running.rules.forget_keys();
        let waiting = running.inbox.iter().flat_map(|(_, operation)| match operation {
            Operation::Publish(arrivals) => &arrivals[..],
            _ => &[],
        });
        let asked = arrivals.iter().chain(waiting.take(MAX_KEYS_AHEAD));
        let keys: Vec<_> = asked.filter_map(|arrival| running.rules.unknown_key(&arrival.message)).collect();
        let (node, queue) = (self.node.clone(), self.queue.id);
        let reading = async move { retry(async || node.store.seen_keys(queue, &keys).await).await };
        self.when_done(reading, context, |_, running, stored, _| {
            running.is_looking_up_keys = false;
            running.rules.learn_keys(stored);
            Ok(())
        });
        false
    }
}
