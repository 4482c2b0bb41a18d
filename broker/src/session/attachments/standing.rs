//! What a queue knows of a session only in memory, and so must be told again under a new attachment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, btree_map};

use postern_protocol::StreamStart;
use postern_queue::{
    Activation, AttachmentId, CallerId, ConsumerNumber, Holding, Operation, Resumption, Seq,
    Settlement, Subscription, Verdict,
};

/// The queue looks up their rows in one read.
const HOLDINGS_PER_OPERATION: usize = 8192;
/// A queue lets go of a lost attachment within seconds, in which there are far fewer attempts than this.
const MAX_EARLIER: usize = 64;

struct Subscribed {
    subscription: Subscription,
    is_accepted: bool,
    activated: Option<Activation>,
}

#[derive(Default)]
pub struct Standing {
    /// Boxed, since most have one, and a node of the map has room for eleven.
    consumers: BTreeMap<ConsumerNumber, Box<Subscribed>>,
    holdings: BTreeMap<Seq, Holding>,
    /// The attachments that have been lost since a resumption was last answered.
    earlier: Vec<AttachmentId>,
}

impl Standing {
    pub fn is_empty(&self) -> bool {
        self.consumers.is_empty() && self.holdings.is_empty()
    }

    /// Of a consumer that is subscribed already, only the terms and the credit change. Returns what to send.
    pub fn subscribe(&mut self, subscription: Subscription) -> Subscription {
        let new = Subscribed {
            subscription,
            is_accepted: false,
            activated: None,
        };
        let known = self
            .consumers
            .entry(subscription.consumer)
            .or_insert_with(|| new.into());
        let start = known.subscription.terms.start;
        known.subscription = subscription;
        known.subscription.terms.start = start;
        known.subscription
    }

    pub fn accept(&mut self, consumer: ConsumerNumber) {
        self.amend(consumer, |known| known.is_accepted = true);
    }

    pub fn activate(&mut self, consumer: ConsumerNumber, activation: Activation) {
        self.amend(consumer, |known| known.activated = Some(activation));
    }

    pub fn activation_of(&self, consumer: ConsumerNumber) -> Option<Activation> {
        self.consumers.get(&consumer)?.activated
    }

    pub fn resume_from(&mut self, consumer: ConsumerNumber, start: StreamStart) {
        self.amend(consumer, |known| {
            known.subscription.terms.start = Some(start)
        });
    }

    pub fn set_credit(&mut self, consumer: ConsumerNumber, credit: u32) {
        self.amend(consumer, |known| known.subscription.credit = credit);
    }

    fn amend(&mut self, consumer: ConsumerNumber, amend: impl FnOnce(&mut Subscribed)) {
        self.consumers
            .entry(consumer)
            .and_modify(|known| amend(known));
    }

    pub fn cancel(&mut self, consumer: ConsumerNumber) {
        self.consumers.remove(&consumer);
    }

    pub fn hold(&mut self, holding: Holding) {
        self.holdings.insert(holding.seq, holding);
    }

    /// For settlements that have been answered. A message that was requeued may be held again by now.
    pub fn release(&mut self, settlements: &[Settlement]) {
        // Freeing a slot names no message.
        let of_messages = |it: &&Settlement| !matches!(it.verdict, Verdict::FreeSlot(_));
        for settlement in settlements.iter().filter(of_messages) {
            if let btree_map::Entry::Occupied(entry) = self.holdings.entry(settlement.seq)
                && settlement.concerns(entry.get().delivered_by, entry.get().failures)
            {
                entry.remove();
            }
        }
    }

    pub fn note_lost(&mut self, attachment: AttachmentId) {
        if self.earlier.len() == MAX_EARLIER {
            self.earlier.remove(0);
        }
        self.earlier.push(attachment);
    }

    pub fn note_resumed(&mut self) {
        self.earlier.clear();
    }

    /// What comes first under a new attachment. A first attachment needs nothing.
    pub fn resumption(&self, caller: CallerId) -> Vec<Operation> {
        if self.earlier.is_empty() {
            return Vec::new();
        }
        let mut accepted: Vec<_> = self
            .consumers
            .values()
            .filter(|it| it.is_accepted)
            .collect();
        accepted.sort_by_key(|it| Reverse((it.activated, it.subscription.terms.priority)));
        let resumed = |known: &Subscribed| Subscription {
            is_resumed: true,
            ..known.subscription
        };
        let resumption = Resumption {
            caller,
            earlier: self.earlier.clone(),
            subscriptions: accepted.iter().map(|each| resumed(each)).collect(),
            activated: accepted.first().and_then(|first| first.activated),
        };
        let holdings: Vec<_> = self.holdings.values().copied().collect();
        let holds = holdings
            .chunks(HOLDINGS_PER_OPERATION)
            .map(|some| Operation::Hold(some.to_vec()));
        holds.chain([Operation::Resume(resumption)]).collect()
    }
}
