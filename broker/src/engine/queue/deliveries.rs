//! Sends the deliveries that the rules have ready, in a batch for each session.

use std::collections::BTreeMap;
use std::mem::{replace, take};

use postern_queue::rules::Rules;
use postern_queue::{Activation, Reply, Totals, held_bytes};
use postern_store::Fence;

use super::host::{Event, Host};

/// With one message of the largest size on top, a batch still fits a frame between nodes.
const MAX_BATCH_BYTES: usize = 4 << 20;

pub(super) struct Deliverer {
    is_awaiting_lease: bool,
    last_activation: Activation,
}

impl Deliverer {
    pub fn new(fence: Fence) -> Self {
        Self {
            is_awaiting_lease: false,
            last_activation: Activation {
                fence: fence.token,
                number: 0,
            },
        }
    }

    /// Without a lease there may be a new owner, whose consumers would not be told of a delivery.
    pub fn may_deliver(&mut self, host: &mut impl Host) -> bool {
        let may = host.owned().is_certainly_owned();
        if !may && host.owned().is_still_owned() && !replace(&mut self.is_awaiting_lease, true) {
            let owned = host.owned().clone();
            host.spawn(async move {
                owned.resources.cluster.leased().await;
                Event::LeaseHeld
            });
        }
        may
    }

    pub fn note_lease(&mut self) {
        self.is_awaiting_lease = false;
    }

    pub fn deliver(&mut self, rules: &mut Rules, host: &mut impl Host) {
        if let Some((attachment, consumer)) = rules.consumers.take_activated() {
            self.last_activation.number += 1;
            host.reply(attachment, Reply::Activated(consumer, self.last_activation));
        }
        if rules.may_have_deliveries() && self.may_deliver(host) {
            send(rules, host);
        }
        rules.shed();
    }
}

fn send(rules: &mut Rules, host: &mut impl Host) {
    let now = rules.now;
    let latency = host.owned().resources.metrics.delivery_latency.local();
    let mut batches = BTreeMap::<_, (Vec<_>, usize)>::new();
    let mut totals = Totals::default();
    while let Some((to, delivery)) = rules.next_delivery() {
        totals.count_delivery(&delivery);
        if !delivery.redelivered && delivery.offset().is_none() {
            latency.observe(now.since(delivery.message.due_at()).as_secs_f64());
        }
        let (batch, bytes) = batches.entry(to).or_default();
        if *bytes >= MAX_BATCH_BYTES {
            host.reply(to, Reply::Deliveries(take(batch)));
            *bytes = 0;
        }
        *bytes += held_bytes(&delivery.message);
        batch.push(delivery);
    }
    host.owned().stats.lock().totals += totals;
    for (to, (batch, _)) in batches {
        host.reply(to, Reply::Deliveries(batch));
    }
}
