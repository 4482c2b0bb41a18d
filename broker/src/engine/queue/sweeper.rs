//! Sweeps: a queue fetches the handoff rows that are due, and takes them into its next commit.

use postern_memory::Reservation;
use postern_queue::rules::Rules;
use postern_queue::{Admission, HandoffId, Verdict};
use postern_store::StoreError;

use super::due_handoffs::{Due, Swept, fetch};
use super::host::{Event, Host};
use super::owned::OwnedQueue;
use super::publishing::publish;

/// A sweep waits for memory without holding up the queue's commits, which may be what frees it.
#[derive(Default)]
enum SweepMemory {
    #[default]
    NotAsked,
    Asked,
    Granted(Reservation),
}

#[derive(Default)]
pub(super) struct Sweeper {
    is_wanted: bool,
    is_under_way: bool,
    memory: SweepMemory,
}

impl Sweeper {
    pub fn request(&mut self) {
        self.is_wanted = true;
    }

    pub fn grant(&mut self, memory: Reservation) {
        self.memory = SweepMemory::Granted(memory);
        self.is_wanted = true;
    }

    pub fn is_under_way(&self) -> bool {
        self.is_under_way
    }

    /// Memory that has been granted keeps others waiting until the sweep's commit frees it.
    pub fn wants_turn(&self, rules: &Rules) -> bool {
        self.is_wanted && (!rules.is_batch_full() || matches!(self.memory, SweepMemory::Granted(_)))
    }

    pub fn begin(&mut self, host: &mut impl Host) {
        self.is_wanted = false;
        let granted = match std::mem::take(&mut self.memory) {
            SweepMemory::NotAsked => None,
            SweepMemory::Asked => return self.memory = SweepMemory::Asked,
            SweepMemory::Granted(memory) => Some(memory),
        };
        self.is_under_way = true;
        let owned = host.owned().clone();
        host.spawn(async move { Event::Swept(fetch(&owned, granted).await) });
    }

    /// Returns the memory of the rows that it has taken, to be held until they are committed.
    pub fn finish(
        &mut self,
        due: Result<Due, StoreError>,
        rules: &mut Rules,
        host: &mut impl Host,
    ) -> Option<Reservation> {
        self.is_under_way = false;
        // After an error, the node's periodic look at the handoffs asks again.
        let due = due.inspect_err(|error| {
            if !error.may_pass() {
                tracing::error!(queue = host.owned().queue.name, %error, "cannot read the messages that a queue is passing on to other queues");
            }
        });
        let rows = match due.ok()? {
            Due::Rows(rows) => rows,
            Due::Nothing => return None,
            Due::NeedsMemory(bytes) => {
                self.memory = SweepMemory::Asked;
                let pool = host.owned().resources.memory.transit.clone();
                host.spawn(async move { Event::SweepMemoryGranted(pool.reserve(bytes).await) });
                return None;
            }
        };
        self.is_wanted |= !rows.swept.is_empty();
        rules.learn_keys(rows.keys);
        for (id, swept) in rows.swept {
            if rules.take_handoff(id).is_some() {
                continue;
            }
            let may_be_sent = swept.may_be_sent(id);
            let admission = accept(id, swept, rules, host.owned());
            if may_be_sent {
                rules.remember_handoff(id, admission);
            }
        }
        Some(rows.memory)
    }
}

fn accept(id: HandoffId, swept: Swept, rules: &mut Rules, owned: &OwnedQueue) -> Admission {
    match swept {
        Swept::Message(message) => {
            let admission = publish(rules, message.clone(), &owned.resources.memory);
            if admission == Admission::Refused && id.origin == HandoffId::INBOX {
                rules.keep_undelivered(message);
            }
            return admission;
        }
        Swept::Moved(message, address) => rules.move_in(message, address, owned.queue.id),
        Swept::Settlements(settlements, summaries) => {
            // Its session frees the slots, if it is still there.
            for settlement in settlements
                .into_iter()
                .filter(|it| !matches!(it.verdict, Verdict::FreeSlot(_)))
            {
                rules.settle(settlement, &summaries);
            }
        }
    }
    Admission::Taken
}
