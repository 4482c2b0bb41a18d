//! Asks the database about the rows and keys that an operation names, before the rules judge it.

use std::sync::Arc;

use postern_protocol::{KeyDigest, Timestamp};
use postern_queue::rules::{Rules, handoff_keys};
use postern_queue::{Operation, RowSummary, Seq};

use super::host::{Event, Host};
use super::pending::Pending;

/// One look-up serves the waiting operations too, up to this many keys.
const MAX_KEYS_AHEAD: usize = 4096;
/// Likewise for the holdings of all the sessions that come back to a new owner.
const MAX_HOLDINGS_AHEAD: usize = 8192;

/// What the database said of the rows named by the operation that is first in line.
#[derive(Default)]
enum Rows {
    #[default]
    NotAsked,
    Asked,
    Known(Arc<[RowSummary]>),
}

#[derive(Default)]
pub(super) struct LookUps {
    rows: Rows,
    /// How many of the operations after the first are served by those rows too.
    followers: usize,
    is_asking_for_keys: bool,
}

impl LookUps {
    /// An operation on rows that this owner has not delivered waits until the database has said which are there.
    pub fn knows_rows(
        &mut self,
        operation: &Operation,
        rules: &mut Rules,
        pending: &Pending,
        host: &mut impl Host,
    ) -> bool {
        if let Rows::NotAsked = self.rows {
            let mut seqs = unknown_rows(rules, operation);
            if !seqs.is_empty() {
                if let Operation::Hold(_) = operation {
                    for (_, next) in &pending.waiting {
                        if !matches!(next, Operation::Hold(_)) || seqs.len() >= MAX_HOLDINGS_AHEAD {
                            break;
                        }
                        seqs.extend(unknown_rows(rules, next));
                        self.followers += 1;
                    }
                }
                self.rows = Rows::Asked;
                let owned = host.owned().clone();
                host.spawn(async move {
                    let store = &owned.resources.store.messages;
                    let read = async || store.summaries(owned.queue.id, seqs.clone()).await;
                    Event::RowsFound(owned.resources.retries.until_read(read).await)
                });
            }
        }
        !matches!(self.rows, Rows::Asked)
    }

    pub fn has_asked_for_rows(&self) -> bool {
        !matches!(self.rows, Rows::NotAsked)
    }

    pub fn found_rows(&mut self, summaries: Vec<RowSummary>) {
        self.rows = Rows::Known(summaries.into());
    }

    pub fn take_rows(&mut self) -> Arc<[RowSummary]> {
        let Rows::Known(summaries) = std::mem::take(&mut self.rows) else {
            return Arc::default();
        };
        if self.followers > 0 {
            self.followers -= 1;
            self.rows = Rows::Known(summaries.clone());
        }
        summaries
    }

    /// An operation with deduplication keys waits until the database has said which it has seen.
    pub fn knows_keys(
        &mut self,
        operation: &Operation,
        rules: &mut Rules,
        pending: &Pending,
        host: &mut impl Host,
    ) -> bool {
        let knows = keys_of(rules, operation).all(|key| rules.knows_key(key));
        if knows || std::mem::replace(&mut self.is_asking_for_keys, true) {
            return knows;
        }
        rules.forget_keys();
        let rules = &*rules;
        let waiting = pending.waiting.iter().take(MAX_KEYS_AHEAD);
        let ahead = waiting.flat_map(|(_, operation)| keys_of(rules, operation));
        let asked = keys_of(rules, operation).chain(ahead.take(MAX_KEYS_AHEAD));
        let keys: Vec<_> = asked.filter(|key| !rules.knows_key(*key)).collect();
        let owned = host.owned().clone();
        host.spawn(async move {
            let store = &owned.resources.store.messages;
            let read = async || store.seen_keys(owned.queue.id, &keys).await;
            Event::KeysFound(owned.resources.retries.until_read(read).await)
        });
        false
    }

    pub fn found_keys(&mut self, keys: Vec<(KeyDigest, Timestamp)>, rules: &mut Rules) {
        self.is_asking_for_keys = false;
        rules.learn_keys(keys);
    }

    /// Lets the rules forget the keys that no look-up or waiting operation needs.
    pub fn forget_keys(&self, rules: &mut Rules, pending: &Pending) {
        match (self.is_asking_for_keys, pending.waiting.is_empty()) {
            (true, _) => {}
            (false, true) => rules.forget_keys(),
            (false, false) => rules.forget_written_keys(),
        }
    }
}

fn unknown_rows(rules: &mut Rules, operation: &Operation) -> Vec<Seq> {
    let is_unknown = |seq: &Seq| rules.needs_summary(*seq);
    match operation {
        Operation::Settle { settlements, .. } => {
            let from_anyone = settlements.iter().filter(|s| s.delivered_by.is_none());
            from_anyone.map(|s| s.seq).filter(is_unknown).collect()
        }
        Operation::AckFromSql(seqs) => seqs.iter().copied().filter(is_unknown).collect(),
        Operation::Hold(holdings) => holdings
            .iter()
            .map(|each| each.seq)
            .filter(is_unknown)
            .collect(),
        Operation::MoveOut {
            is_of_dead: false,
            departures,
            ..
        } => {
            let seqs = departures.iter().map(|departure| departure.seq);
            seqs.filter(is_unknown).collect()
        }
        Operation::OnVisibility(request) => request.found.into_iter().collect(),
        _ => Vec::new(),
    }
}

fn keys_of(rules: &Rules, operation: &Operation) -> impl Iterator<Item = KeyDigest> {
    let (arrivals, other) = match operation {
        Operation::Publish { arrivals, .. } => (&arrivals[..], None),
        Operation::Restore { message, .. } => (&[][..], rules.key_of(message)),
        Operation::OnVisibility(request) => (&[][..], request.act.key()),
        _ => (&[][..], None),
    };
    let handoffs = arrivals.iter().filter_map(|arrival| arrival.handoff);
    let of_handoffs = handoffs
        .filter(|id| rules.may_know_handoff(*id))
        .flat_map(handoff_keys);
    let of_messages = arrivals
        .iter()
        .filter_map(|arrival| rules.key_of(&arrival.message));
    of_messages.chain(of_handoffs).chain(other)
}
