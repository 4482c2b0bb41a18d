//! Publishes and settlements that take effect together, or not at all.

use std::collections::BTreeMap;

use postern_protocol::Message;

use super::consuming::check_settling;
use super::unsettled::Held;
use super::{DeliveryTag, Session, SessionError};
use crate::session::auth::Access;
use postern_queue::Verdict;

pub(super) struct Transaction<T> {
    publishes: Vec<(T, Message)>,
    settlements: Vec<(DeliveryTag, Held, Verdict)>,
    bytes: usize,
}

impl<T> Transaction<T> {
    fn new() -> Self {
        Self {
            publishes: Vec::new(),
            settlements: Vec::new(),
            bytes: 0,
        }
    }

    pub fn publish(&mut self, token: T, message: Message) {
        self.bytes += super::ledger::publish_weight(&message);
        self.publishes.push((token, message));
    }

    pub fn settle(&mut self, tag: DeliveryTag, held: Held, verdict: Verdict) {
        self.settlements.push((tag, held, verdict));
    }
}

impl<T> Session<T> {
    /// From now on, publishes and settlements wait for a commit.
    pub fn use_transactions(&mut self) {
        self.transaction.get_or_insert_with(Transaction::new);
    }

    pub fn uses_transactions(&self) -> bool {
        self.transaction.is_some()
    }

    /// What the open transaction holds in memory. The protocol must bound it.
    pub fn transaction_bytes(&self) -> usize {
        self.transaction
            .as_ref()
            .map_or(0, |transaction| transaction.bytes)
    }

    /// The session must be idle. The publishes are answered first, and then `token`.
    pub fn commit(&mut self, token: T) -> Result<(), SessionError> {
        // A permission may have gone since the transaction began.
        let Transaction {
            publishes,
            settlements,
            ..
        } = self
            .transaction
            .as_ref()
            .ok_or(SessionError::NoTransaction)?;
        publishes
            .iter()
            .try_for_each(|(_, message)| self.client.check(Access::Write, message.exchange()))?;
        check_settling(
            &mut self.client,
            settlements.iter().map(|(_, held, _)| held),
        )?;

        let Transaction {
            publishes,
            settlements,
            ..
        } = self.take_transaction()?;
        let open = |(token, message)| (self.ledger.open_publish(token, &message), message);
        let publishes = publishes.into_iter().map(open).collect();
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        for (_, held, verdict) in settlements {
            let mut settlement = held.receipt.judged(verdict);
            // A rejection must take effect even if this session is gone by then.
            settlement
                .delivered_by
                .take_if(|_| settlement.verdict == Verdict::Reject);
            by_queue.entry(held.queue.id).or_default().push(settlement);
        }
        let request = self.open(token);
        self.ledger.split(request, by_queue.len());
        self.outbox.push_transaction(publishes, request, by_queue);
        Ok(())
    }

    /// What the transaction settled is unsettled again.
    pub fn roll_back(&mut self) -> Result<(), SessionError> {
        for (tag, held, _) in self.take_transaction()?.settlements {
            self.consumers.unsettled.insert(tag, held);
        }
        Ok(())
    }

    fn take_transaction(&mut self) -> Result<Transaction<T>, SessionError> {
        let transaction = self
            .transaction
            .as_mut()
            .ok_or(SessionError::NoTransaction)?;
        Ok(std::mem::replace(transaction, Transaction::new()))
    }
}
