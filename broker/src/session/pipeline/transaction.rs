//! Publishes and settlements that take effect together, or not at all.

use std::collections::BTreeMap;

use postern_protocol::Message;
use postern_queue::Verdict;

use super::ledger::{Ledger, publish_weight};
use super::outbox::Outbox;
use crate::session::auth::Access;
use crate::session::client::Client;
use crate::session::delivery::{DeliveryTag, Unsettled, UnsettledDelivery};
use crate::session::error::SessionError;

pub struct Transaction<T> {
    publishes: Vec<(T, Message)>,
    settlements: Vec<(DeliveryTag, UnsettledDelivery, Verdict)>,
    bytes: usize,
}

impl<T> Transaction<T> {
    pub fn new() -> Self {
        Self {
            publishes: Vec::new(),
            settlements: Vec::new(),
            bytes: 0,
        }
    }

    pub fn publish(&mut self, token: T, message: Message) {
        self.bytes += publish_weight(&message);
        self.publishes.push((token, message));
    }

    pub fn settle(&mut self, tag: DeliveryTag, held: UnsettledDelivery, verdict: Verdict) {
        self.settlements.push((tag, held, verdict));
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A permission may have gone since the transaction began.
    pub fn check_permissions(&self, client: &mut Client) -> Result<(), SessionError> {
        for (_, message) in &self.publishes {
            client.check(Access::Write, message.exchange())?;
            client.check_keys(message)?;
        }
        client.check_settling(self.settlements.iter().map(|(_, held, _)| &*held.queue))
    }

    /// Sends it all on its way, and starts the next. The publishes are answered first, and then `token`.
    pub fn commit(&mut self, token: T, ledger: &mut Ledger<T>, outbox: &mut Outbox) {
        let committed = std::mem::replace(self, Self::new());
        let open = |(token, message)| (ledger.open_publish(token, &message), message);
        let publishes = committed.publishes.into_iter().map(open).collect();
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        for (_, held, verdict) in committed.settlements {
            let mut settlement = held.reference.judged(verdict);
            // A rejection must take effect even if this session is gone by then.
            if settlement.verdict == Verdict::Reject {
                settlement.delivered_by = None;
            }
            by_queue.entry(held.queue.id).or_default().push(settlement);
        }
        let request = ledger.open_request(token);
        ledger.split(request, by_queue.len());
        outbox.push_transaction(publishes, request, by_queue);
    }

    /// What it settled is unsettled again.
    pub fn roll_back(&mut self, unsettled: &mut Unsettled) {
        for (tag, held, _) in std::mem::replace(self, Self::new()).settlements {
            unsettled.insert(tag, held);
        }
    }
}
