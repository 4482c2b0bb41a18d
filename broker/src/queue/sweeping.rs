//! Fetches the handoff rows that no origin is going to send.

use std::sync::Arc;

use actix::Context;
use postern_cluster::QueueId;
use postern_protocol::{KeyDigest, Message, Timestamp};

use super::running::Running;
use super::{Admission, QueueActor, Settlement};
use crate::node::Node;
use crate::store::{Cargo, HandoffId, MoveTicket, StoreError, Stub};

const SWEEP_BYTES: usize = 1 << 20;

enum Swept {
    Message(Message),
    Moved(Message, MoveTicket),
    /// With the rows that they name.
    Settlements(Vec<Settlement>, Vec<Stub>),
}

#[derive(Default)]
struct Sweepings {
    swept: Vec<(HandoffId, Swept)>,
    keys: Vec<(KeyDigest, Timestamp)>,
}

impl QueueActor {
    /// A commit follows before the next sweep.
    pub(super) fn sweep(&mut self, running: &mut Running, context: &mut Context<Self>) {
        (running.sweeper.is_wanted, running.is_store_busy) = (false, true);
        if !running.is_looking_up_keys {
            running.rules.forget_keys();
        }
        self.when_done(
            fetch(self.node.clone(), self.queue.id),
            context,
            |actor, running, fetched, context| {
                running.is_store_busy = false;
                // After an error, the node's periodic look at the handoffs asks again.
                take_swept(running, actor.queue.id, fetched.unwrap_or_default());
                if running.rules.has_changes() {
                    actor.commit(running, false, context);
                }
                Ok(())
            },
        );
    }
}

async fn fetch(node: Arc<Node>, queue: QueueId) -> Result<Sweepings, StoreError> {
    let (mut swept, mut keys) = (Vec::new(), Vec::new());
    for (id, cargo, ticket) in node.store.due_handoffs(queue, &node.live_boots(), SWEEP_BYTES).await? {
        swept.push(match (cargo, ticket) {
            (Cargo::Message(message), Some(ticket)) => (id, Swept::Moved(message, ticket)),
            (Cargo::Message(message), None) => {
                keys.extend(message.handling().key.map(|key| key.digest));
                (id, Swept::Message(message))
            }
            (Cargo::Settlements(encoded), _) => {
                let settlements = Settlement::decode_all(&encoded)?;
                let stubs =
                    node.store.stubs(queue, settlements.iter().map(|each| each.seq).collect()).await?;
                (id, Swept::Settlements(settlements, stubs))
            }
        });
    }
    Ok(Sweepings { swept, keys: node.store.seen_keys(queue, &keys).await? })
}

fn take_swept(
    Running { sweeper, rules, .. }: &mut Running,
    queue: QueueId,
    Sweepings { swept, keys }: Sweepings,
) {
    sweeper.is_wanted |= !swept.is_empty();
    rules.learn_keys(keys);
    for (id, swept) in swept {
        sweeper.take_fetched(id, || match swept {
            Swept::Message(message) => {
                let admission = rules.publish(message.clone());
                if admission == Admission::Refused && id.origin == HandoffId::INBOX {
                    rules.keep_undelivered(message);
                }
                admission
            }
            Swept::Moved(message, ticket) => {
                rules.move_in(message, ticket, queue);
                Admission::Taken
            }
            Swept::Settlements(settlements, stubs) => {
                settlements.into_iter().for_each(|settlement| _ = rules.settle(settlement, &stubs));
                Admission::Taken
            }
        });
        rules.take_handoff(id);
    }
}
