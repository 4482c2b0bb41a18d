//! What an operation has to wait for before the rules can judge it.

use actix::Context;
use postern_protocol::KeyDigest;

use super::QueueActor;
use super::running::{LookUp, Running};
use postern_queue::Operation;
use postern_queue::Seq;
use postern_queue::rules::Rules;

/// One look-up serves the waiting operations too, up to this many keys.
const MAX_KEYS_AHEAD: usize = 4096;

impl QueueActor {
    /// If it is not, whatever is missing has been asked for, and a flush follows its arrival.
    pub(super) fn is_ready_for(
        &self,
        running: &mut Running,
        operation: &Operation,
        context: &mut Context<Self>,
    ) -> bool {
        // No commit would show that these went to an owner whose consumers have left it.
        let delivers = match operation {
            Operation::Publish(arrivals) => arrivals
                .iter()
                .any(|arrival| arrival.message.handling().is_broadcast),
            other => matches!(other, Operation::Fetch | Operation::Poll(_)),
        };
        // Nor that a lease was renewed at an owner that no longer is one.
        let needs_certainty = delivers || matches!(operation, Operation::OnVisibility(_));
        (!needs_certainty || (!running.is_closing() && self.may_deliver(running, context)))
            && self.knows_keys(running, operation, context)
            && self.knows_rows(running, operation, context)
    }

    /// An operation on rows that this owner has not delivered waits until the database has said which are there.
    fn knows_rows(
        &self,
        running: &mut Running,
        operation: &Operation,
        context: &mut Context<Self>,
    ) -> bool {
        if let LookUp::NotAsked = running.look_up {
            let seqs = unknown_rows(&mut running.rules, operation);
            if !seqs.is_empty() {
                running.look_up = LookUp::Asked;
                let (resources, queue) = (self.resources.clone(), self.queue.id);
                let reading = async move {
                    resources
                        .retries
                        .until_read(async || resources.store.summaries(queue, seqs.clone()).await)
                        .await
                };
                self.when_done(reading, context, |_, running, summaries, _| {
                    running.look_up = LookUp::Known(summaries);
                    Ok(())
                });
            }
        }
        !matches!(running.look_up, LookUp::Asked)
    }

    fn knows_keys(
        &self,
        running: &mut Running,
        operation: &Operation,
        context: &mut Context<Self>,
    ) -> bool {
        let knows = keys_of(&running.rules, operation).all(|key| running.rules.knows_key(key));
        if knows || std::mem::replace(&mut running.is_looking_up_keys, true) {
            return knows;
        }
        running.rules.forget_keys();
        let rules = &running.rules;
        let waiting = running
            .inbox
            .iter()
            .take(MAX_KEYS_AHEAD)
            .flat_map(|(_, operation)| keys_of(rules, operation));
        let asked = keys_of(rules, operation).chain(waiting.take(MAX_KEYS_AHEAD));
        let keys: Vec<_> = asked.filter(|key| !rules.knows_key(*key)).collect();
        let (resources, queue) = (self.resources.clone(), self.queue.id);
        let reading = async move {
            resources
                .retries
                .until_read(async || resources.store.seen_keys(queue, &keys).await)
                .await
        };
        self.when_done(reading, context, |_, running, stored, _| {
            running.is_looking_up_keys = false;
            running.rules.learn_keys(stored);
            Ok(())
        });
        false
    }
}

fn unknown_rows(rules: &mut Rules, operation: &Operation) -> Vec<Seq> {
    match operation {
        Operation::Settle { settlements, .. } => {
            let from_anyone = settlements
                .iter()
                .filter(|each| each.delivered_by.is_none());
            from_anyone
                .map(|each| each.seq)
                .filter(|seq| rules.needs_summary(*seq))
                .collect()
        }
        Operation::MoveOut { departures, .. } => departures
            .iter()
            .map(|each| each.seq)
            .filter(|seq| rules.needs_summary(*seq))
            .collect(),
        Operation::OnVisibility(request) => request.found.into_iter().collect(),
        _ => Vec::new(),
    }
}

fn keys_of(rules: &Rules, operation: &Operation) -> impl Iterator<Item = KeyDigest> {
    let (arrivals, other) = match operation {
        Operation::Publish(arrivals) => (&arrivals[..], None),
        Operation::Restore { message, .. } => (&[][..], rules.key_of(message)),
        Operation::OnVisibility(request) => (&[][..], request.act.key()),
        _ => (&[][..], None),
    };
    arrivals
        .iter()
        .filter_map(|arrival| rules.key_of(&arrival.message))
        .chain(other)
}
