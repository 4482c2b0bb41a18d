//! Commits, reads and crashes at any moment: what must hold however they interleave.

use super::*;
use crate::{PriorityState, priority_of};

const LIMIT: u32 = 3;
/// The attachment that fetches.
const POLLER: u64 = 7;

#[derive(Clone, Debug)]
enum Step {
    Publish(Vec<Sent>),
    BeginCommit,
    StoreCommit,
    EndCommit,
    Subscribe(u64, u32),
    Detach(u64, Parting),
    /// The client has not seen this many of its last deliveries.
    Cancel(u64, usize),
    Deliver,
    Fetch,
    Purge,
    Settle(Index, Verdict),
    BeginRead(usize),
    EndRead,
    Wait(u64),
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    use Verdict::{Ack, DeadLetter, Discard, Reject, Release, Requeue};
    let verdict = select(vec![Ack, DeadLetter, Discard, Reject, Requeue, Release]);
    let parting = select(vec![Parting::ClientLeft, Parting::Interrupted]);
    prop_oneof![
        10 => prop::collection::vec(Sent::any(), 1..6).prop_map(Step::Publish),
        10 => Just(Step::BeginCommit),
        6 => Just(Step::StoreCommit),
        10 => Just(Step::EndCommit),
        3 => (0..3_u64, 1..4_u32).prop_map(|(id, prefetch)| Step::Subscribe(id, prefetch)),
        3 => (0..3_u64, parting).prop_map(|(id, parting)| Step::Detach(id, parting)),
        2 => (0..3_u64, 0..3_usize).prop_map(|(id, unseen)| Step::Cancel(id, unseen)),
        12 => Just(Step::Deliver),
        3 => Just(Step::Fetch),
        1 => Just(Step::Purge),
        12 => (any::<Index>(), verdict).prop_map(|(index, verdict)| Step::Settle(index, verdict)),
        10 => (1..1500_usize).prop_map(Step::BeginRead),
        10 => Just(Step::EndRead),
        5 => (1..20_u64).prop_map(Step::Wait),
        1 => Just(Step::Crash),
    ]
}

type Place = (Reverse<u8>, Seq);

fn place(seq: Seq) -> Place {
    (Reverse(priority_of(seq)), seq)
}

struct World {
    queue: Driven,
    prefetches: BTreeMap<u64, u32>,
    held: Vec<(u64, Delivery)>,
    /// Committed, and neither held nor gone.
    ready: BTreeSet<Place>,
    /// By the messages' numbers.
    seen: BTreeSet<u64>,
    published: u64,
    /// While a purge is under way, the messages that were ready when it began.
    purged: Option<BTreeSet<Place>>,
    /// The number of the first delayed row that it must spare.
    first_spared_delay: u64,
}

impl World {
    fn new(setup: Setup) -> Self {
        Self {
            queue: Driven::new(setup),
            prefetches: BTreeMap::new(),
            held: Vec::new(),
            ready: BTreeSet::new(),
            seen: BTreeSet::new(),
            published: 0,
            purged: None,
            first_spared_delay: 0,
        }
    }

    fn take(&mut self, step: Step) {
        let rules = &mut self.queue.rules;
        let is_purging = self.purged.is_some();
        match step {
            // As in the actor, a delayed message waits behind a purge.
            Step::Publish(batch) if is_purging && batch.iter().any(|sent| sent.delay > 0) => {
                self.purge()
            }
            Step::Publish(batch) => batch.into_iter().for_each(|sent| self.publish(sent)),
            Step::BeginCommit => self.queue.begin_commit(),
            Step::StoreCommit => self.queue.store_commit(),
            Step::EndCommit => {
                let fresh = self.queue.end_commit();
                self.ready.extend(fresh.iter().copied().map(place));

                self.deliver(&fresh);
            }
            Step::Subscribe(id, prefetch) => {
                self.prefetches.insert(id, prefetch);
                rules.subscribe(AttachmentId(id), subscription(prefetch));
            }
            Step::Detach(id, parting) => self.detach(id, parting),
            Step::Cancel(id, unseen) => {
                self.cancel(id, unseen);
                self.detach(id, Parting::Interrupted);
            }
            Step::Deliver => self.deliver(&[]),
            Step::Fetch => match rules.fetch((AttachmentId(POLLER), 0)) {
                Fetched::Message(delivery) => self.receive(POLLER, delivery, false),
                Fetched::Nothing => assert!(is_purging || rules.levels().ready == 0),
                Fetched::NotLoaded => {}
            },
            Step::Purge => self.purge(),
            Step::Settle(index, verdict) if !self.held.is_empty() => {
                self.settle(index.index(self.held.len()), verdict)
            }
            Step::Settle(..) => {}
            Step::BeginRead(limit) => self.queue.begin_read(limit, 1 + limit / 300),
            Step::EndRead => _ = self.queue.end_read(),
            Step::Wait(millis) => rules.now.0 += 1000 * millis,
            Step::Crash => {
                self.queue.crash();
                self.prefetches.clear();
                self.held.clear();
                self.purged = None;
                self.ready = self.queue.tables.rows.keys().copied().map(place).collect();
            }
        }
        self.judge_removals();
        let Levels { ready, unacked, .. } = self.queue.rules.levels();
        let expected = (self.ready.len() as u64, self.held.len() as u64);
        assert_eq!((ready, unacked), expected);
        assert!(!self.queue.rules.is_miscounted());
    }

    fn arguments(&self) -> &QueueArguments {
        &self.queue.rules.setup.arguments
    }

    fn has_expired(&self, seq: Seq) -> bool {
        let expires_at = self.queue.tables.rows[&seq].expires_at;
        expires_at.is_some_and(|time| time <= self.queue.rules.now)
    }

    fn is_too_long(&self) -> bool {
        let limit = self.arguments().max_length.unwrap_or(u64::MAX);
        self.arguments().overflow == Overflow::DropHead && self.ready.len() as u64 > limit
    }

    /// The queue may remove a ready message by itself only for one of three reasons.
    fn judge_removals(&mut self) {
        for seq in self.queue.rules.batch.changes.deletes.clone() {
            let overflows = self.is_too_long() && self.ready.first() == Some(&place(seq));
            let was_ready = self.ready.remove(&place(seq));
            let is_purged = self
                .purged
                .as_ref()
                .is_some_and(|purged| purged.contains(&place(seq)));
            assert!(!was_ready || overflows || is_purged || self.has_expired(seq));
        }
    }

    fn publish(&mut self, sent: Sent) {
        let refuses = self.arguments().overflow != Overflow::DropHead;
        let limit = self.arguments().max_length.filter(|_| refuses);
        let limit = limit.unwrap_or(u64::MAX);
        let Driven { rules, tables, .. } = &mut self.queue;
        let waiting = self.ready.len() as u64
            + rules.batch.incoming().messages
            + u64::from(sent.delay > 0) * rules.delays.count();
        self.published += 1;
        let message = sent.message(self.published, rules.now);
        assert!(match tables.publish(rules, message) {
            Admission::Taken => waiting < limit || !self.prefetches.is_empty(),
            Admission::Refused => waiting >= limit,
            Admission::Duplicate => sent.key.is_some(),
        });
    }

    fn detach(&mut self, id: u64, parting: Parting) {
        assert!(self.queue.rules.detach(AttachmentId(id), parting));
        self.prefetches.remove(&id);
        let retries_at_once = self.arguments().shortest_retry.is_none();
        let returns = |held: &Delivery| {
            parting == Parting::Interrupted || (held.count < LIMIT && retries_at_once)
        };
        let held = self.held.extract_if(.., |(holder, _)| *holder == id);
        let held = held.map(|(_, delivery)| delivery);
        self.ready
            .extend(held.filter(returns).map(|delivery| place(delivery.seq)));
    }

    fn cancel(&mut self, id: u64, unseen: usize) {
        let number = |delivery: &Delivery| match delivery.kind {
            DeliveryKind::InFlight { number, .. } => number,
            _ => 0,
        };
        let mut its = self.held.iter().filter(|(holder, _)| *holder == id);
        let last_seen = its.nth_back(unseen).map(|(_, held)| number(held));
        let last = last_seen.map(|number| (AttachmentId(id), number));
        self.queue.rules.cancel((AttachmentId(id), 1), last);
        for (_, delivery) in self.held.extract_if(.., |(holder, held)| {
            *holder == id && Some(number(held)) > last_seen
        }) {
            self.ready.insert(place(delivery.seq));
            self.seen
                .retain(|number| delivery.redelivered || *number != number_in(&delivery.message));
        }
    }

    fn purge(&mut self) {
        if self.purged.is_none() {
            self.purged = Some(self.ready.clone());
            self.first_spared_delay = self.queue.rules.delays.next_number();
        }
        let is_finished = self.queue.rules.purge().is_some();
        self.judge_removals();
        if let Some(purged) = self.purged.take_if(|_| is_finished) {
            let Driven { rules, tables, .. } = &self.queue;
            assert!(self.ready.is_disjoint(&purged));
            let left = BTreeSet::from_iter(tables.delayed.keys().map(|(_, number)| *number));
            assert!(
                left.into_iter()
                    .eq(self.first_spared_delay..rules.delays.next_number())
            );
        }
    }

    fn deliver(&mut self, fresh: &[Seq]) {
        while let Some((AttachmentId(id), delivery)) = self.queue.rules.next_delivery() {
            let its = self.held.iter().filter(|(holder, _)| *holder == id);
            assert!(its.count() < self.prefetches[&id] as usize);
            let is_fresh = fresh.contains(&delivery.seq);
            self.receive(id, delivery, is_fresh);
        }
        self.queue.rules.shed();
    }

    fn receive(&mut self, id: u64, delivery: Delivery, is_fresh: bool) {
        self.judge_removals();
        let levels = &self.queue.tables.state.positions.priorities;
        let admits = |level: &PriorityState| {
            (level.first_seq..level.horizon.unwrap()).contains(&delivery.seq)
        };
        assert!(
            levels.iter().any(admits),
            "no delivery passes the stored horizon"
        );
        let first = self.ready.pop_first();
        let given = Some(place(delivery.seq));
        assert_eq!(first, given, "the first ready message goes first");
        assert!(self.seen.insert(number_in(&delivery.message)) || delivery.redelivered);
        assert!(delivery.count <= LIMIT && (is_fresh || !self.has_expired(delivery.seq)));
        assert!(delivery.message.due_at() <= self.queue.rules.now);
        self.held.push((id, delivery));
    }

    fn settle(&mut self, index: usize, verdict: Verdict) {
        let (id, Delivery { seq, count, .. }) = self.held.remove(index);
        let expelled = |otherwise| match self.queue.rules.setup.death {
            Some(_) => Fate::DeadLettered,
            None => otherwise,
        };
        let expected = match verdict {
            Verdict::Ack | Verdict::Discard => Fate::Removed,
            Verdict::Reject => expelled(Fate::Removed),
            Verdict::DeadLetter => expelled(Fate::KeptAsDead),
            Verdict::Requeue if count == LIMIT => expelled(Fate::KeptAsDead),
            _ if self.has_expired(seq) => expelled(Fate::Removed),
            _ => Fate::Requeued,
        };
        let settlement = Settlement {
            seq,
            verdict,
            delivered_by: Some(AttachmentId(id)),
            failures: Some(count - 1),
        };
        assert_eq!(self.queue.rules.settle(settlement, &[]), expected);
        let is_delayed = verdict == Verdict::Requeue && self.arguments().shortest_retry.is_some();
        self.ready
            .extend((expected == Fate::Requeued && !is_delayed).then_some(place(seq)));
    }

    fn run_round(&mut self) {
        if self.purged.is_some() {
            self.take(Step::Purge);
        }
        self.take(Step::EndCommit);
        self.take(Step::EndRead);
        self.take(Step::Deliver);
        self.take(Step::BeginCommit);
        self.take(Step::BeginRead(600));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_history_keeps_order_limits_and_counts_and_can_be_drained(
        (arguments, has_target) in (any_arguments(), any::<bool>()),
        steps in prop::collection::vec(step(), 0..300),
    ) {
        let mut world = World::new(setup(arguments, has_target));
        steps.into_iter().for_each(|step| world.take(step));

        for wait in [30, 100, 100] {
            world.take(Step::Wait(wait));
            (0..150).for_each(|_| world.run_round());
        }
        prop_assert!(!world.is_too_long() && !world.ready.iter().any(|(_, seq)| world.has_expired(*seq)));

        world.take(Step::Subscribe(9, 3));
        for _ in 0..300 {
            world.run_round();
            while !world.held.is_empty() {
                world.settle(0, Verdict::Ack);
            }
        }
        prop_assert!(world.queue.tables.rows.is_empty() && world.queue.tables.delayed.is_empty());
    }
}
