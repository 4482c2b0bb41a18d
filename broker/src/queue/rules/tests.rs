//! Runs the rules against a table in memory, through random histories.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use postern_protocol::amqp::Properties;
use postern_protocol::death::{Reason, Target};
use postern_protocol::{Draft, MessageId, Overflow};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::queue::{AttachmentId, Delivery, Fate, Parting, Settlement, Subscription, Terms, Verdict};
use crate::store::{Contents, FailedRow};

const LIMIT: u32 = 3;
/// The attachment that fetches.
const POLLER: u64 = 7;

#[derive(Clone, Debug)]
enum Step {
    Publish { count: u8, priority: u8, ttl: Option<u8> },
    BeginCommit,
    EndCommit,
    Subscribe(u64, u32),
    Detach(u64, Parting),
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
    let verdict =
        select(vec![Verdict::Ack, Verdict::Discard, Verdict::Reject, Verdict::Requeue, Verdict::Release]);
    let parting = select(vec![Parting::ClientLeft, Parting::Interrupted]);
    prop_oneof![
        10 => (1..6_u8, 0..4_u8, prop::option::weighted(0.4, 0..60_u8))
            .prop_map(|(count, priority, ttl)| Step::Publish { count, priority, ttl }),
        10 => Just(Step::BeginCommit),
        10 => Just(Step::EndCommit),
        3 => (0..3_u64, 1..4_u32).prop_map(|(id, prefetch)| Step::Subscribe(id, prefetch)),
        3 => (0..3_u64, parting).prop_map(|(id, parting)| Step::Detach(id, parting)),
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

fn policy() -> impl Strategy<Value = Policy> {
    let overflow = select(vec![Overflow::DropHead, Overflow::RejectPublish, Overflow::RejectPublishDlx]);
    (select(vec![0, 2]), prop::option::of(0..12_u64), overflow, any::<bool>()).prop_map(
        |(max_priority, max_length, overflow, has_target)| {
            let mut arguments = QueueArguments::default();
            (arguments.max_priority, arguments.max_length, arguments.overflow) =
                (max_priority, max_length, overflow);
            let (vhost, queue, failures, time) = Default::default();
            let death = Death {
                vhost,
                queue,
                target: Target::Queue("dead".into()),
                reason: Reason::Rejected,
                failures,
                time,
            };
            Policy {
                arguments,
                delivery_limit: Some(LIMIT),
                death: has_target.then_some(death),
                expects_consumers: false,
            }
        },
    )
}

type Place = (Reverse<u8>, Seq);

fn place(seq: Seq) -> Place {
    (Reverse(priority_of(seq)), seq)
}

struct World {
    rules: Rules,
    state: QueueState,
    /// The live rows.
    rows: BTreeMap<Seq, Row>,
    committing: Option<Commit>,
    reading: Option<(Read, Found)>,
    prefetches: BTreeMap<u64, u32>,
    held: Vec<(u64, Seq, u32)>,
    /// Committed, and neither held nor gone.
    ready: BTreeSet<Place>,
    seen: BTreeSet<Seq>,
    is_purging: bool,
}

impl World {
    fn new(policy: Policy) -> Self {
        let (state, rows, committing, reading, prefetches, held, ready, seen, is_purging) =
            Default::default();
        Self {
            rules: Rules::new(&state, policy),
            state,
            rows,
            committing,
            reading,
            prefetches,
            held,
            ready,
            seen,
            is_purging,
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            // As in the actor, operations wait behind a purge.
            Step::Publish { .. } | Step::Fetch | Step::Settle(..) | Step::Detach(..) if self.is_purging => {
                self.purge()
            }
            Step::Publish { count, priority, ttl } => {
                (0..count).for_each(|size| self.publish(size, priority, ttl))
            }
            Step::BeginCommit => _ = self.committing.get_or_insert_with(|| self.rules.begin_commit(false)),
            Step::EndCommit => self.end_commit(),
            Step::Subscribe(id, prefetch) => {
                self.prefetches.insert(id, prefetch);
                let terms = Terms { prefetch, ..Terms::default() };
                assert!(
                    self.rules
                        .consumers
                        .subscribe(AttachmentId(id), Subscription { consumer: 1, credit: u32::MAX, terms })
                );
            }
            Step::Detach(id, parting) => {
                self.rules.detach(AttachmentId(id), parting);
                self.prefetches.remove(&id);
                let held = self.held.extract_if(.., |(holder, ..)| *holder == id);
                let returns =
                    |(.., count): &(u64, Seq, u32)| parting == Parting::Interrupted || *count < LIMIT;
                self.ready.extend(held.filter(returns).map(|(_, seq, _)| place(seq)));
            }
            Step::Deliver => self.deliver(&[]),
            Step::Fetch => match self.rules.fetch(AttachmentId(POLLER)) {
                Fetched::Message(delivery) => self.receive(POLLER, delivery, false),
                Fetched::Nothing => assert_eq!(self.rules.levels().ready, 0),
                Fetched::NotLoaded => {}
            },
            Step::Purge => self.purge(),
            Step::Settle(index, verdict) if !self.held.is_empty() => {
                self.settle(index.index(self.held.len()), verdict)
            }
            Step::Settle(..) => {}
            Step::BeginRead(limit) => self.begin_read(limit),
            Step::EndRead => {
                assert!(self.reading.take().is_none_or(|(read, found)| self.rules.finish_read(read, found)))
            }
            Step::Wait(millis) => self.rules.now.0 += 1000 * millis,
            Step::Crash => {
                let now = self.rules.now;
                self.rules = Rules::new(&self.state, self.rules.policy.clone());
                self.rules.now = now;
                (self.committing, self.reading, self.prefetches, self.held, self.is_purging) =
                    Default::default();
                self.ready = self.rows.keys().copied().map(place).collect();
            }
        }
        self.judge_removals();
        let Levels { ready, unacked, .. } = self.rules.levels();
        assert_eq!((ready, unacked), (self.ready.len() as u64, self.held.len() as u64));
    }

    fn has_expired(&self, seq: Seq) -> bool {
        self.rows[&seq].expires_at.is_some_and(|time| time <= self.rules.now)
    }

    fn is_too_long(&self) -> bool {
        let arguments = &self.rules.policy.arguments;
        arguments.overflow == Overflow::DropHead
            && arguments.max_length.is_some_and(|max| self.ready.len() as u64 > max)
    }

    /// The queue may remove a ready message by itself only for one of three reasons.
    fn judge_removals(&mut self) {
        for seq in self.rules.pending.deletes.clone() {
            let overflows = self.is_too_long() && self.ready.first() == Some(&place(seq));
            assert!(!self.ready.remove(&place(seq)) || overflows || self.is_purging || self.has_expired(seq));
        }
    }

    fn publish(&mut self, size: u8, priority: u8, ttl: Option<u8>) {
        let ttl = ttl.map(|ttl| ttl.to_string());
        let properties = Properties {
            priority: Some(priority),
            expiration: ttl.as_deref().map(str::as_bytes),
            ..Properties::default()
        };
        let draft =
            Draft { body: &vec![0; size.into()], basic_properties: &properties.encode(), ..Draft::default() };
        let arguments = &self.rules.policy.arguments;
        let limit =
            arguments.max_length.filter(|_| arguments.overflow != Overflow::DropHead).unwrap_or(u64::MAX);
        let waiting = self.ready.len() as u64 + self.rules.incoming.messages;
        let is_accepted = self.rules.publish(Message::new(MessageId::from_random(0), Timestamp(0), draft));
        assert!(if is_accepted { waiting < limit || !self.prefetches.is_empty() } else { waiting >= limit });
    }

    fn purge(&mut self) {
        self.is_purging = true;
        let is_finished = self.rules.purge().is_some();
        self.judge_removals();
        self.is_purging = !is_finished;
        assert!(self.is_purging || self.ready.is_empty());
    }

    fn end_commit(&mut self) {
        let Some(Commit { state, changes, .. }) = self.committing.take() else { return };
        for row in &changes.inserts {
            assert!(self.rows.insert(row.seq, row.clone()).is_none() && !self.seen.contains(&row.seq));
            self.ready.insert(place(row.seq));
        }
        for (seq, FailedRow { failures, dead }) in changes.failed {
            self.rows.get_mut(&seq).unwrap().failures = failures;
            self.rows.retain(|kept, _| dead.is_none() || *kept != seq);
        }
        changes.deletes.iter().for_each(|seq| assert!(self.rows.remove(seq).is_some()));
        for letter in changes.dead_letters {
            assert!(!matches!(letter.contents, Contents::Stored(seq) if !changes.deletes.contains(&seq)));
        }
        let bytes = self.rows.values().map(|row| row.message.body().len() as u64).sum();
        assert_eq!((state.messages, state.bytes), (self.rows.len() as u64, bytes));
        assert!(
            self.rows
                .keys()
                .all(|seq| state.lanes.iter().any(|lane| (lane.first_seq..lane.next_seq).contains(seq)))
        );
        self.state = state;
        let fresh: Vec<_> = changes.inserts.iter().map(|row| row.seq).collect();
        self.rules.committed(changes.inserts);
        self.deliver(&fresh);
    }

    fn deliver(&mut self, fresh: &[Seq]) {
        while let Some((AttachmentId(id), delivery)) = self.rules.next_delivery() {
            assert!(
                self.held.iter().filter(|(holder, ..)| *holder == id).count() < self.prefetches[&id] as usize
            );
            let is_fresh = fresh.contains(&delivery.seq);
            self.receive(id, delivery, is_fresh);
        }
        self.rules.shed();
    }

    fn receive(&mut self, id: u64, delivery: Delivery, is_fresh: bool) {
        self.judge_removals();
        assert_eq!(self.ready.pop_first(), Some(place(delivery.seq)), "the first ready message goes first");
        assert!(self.seen.insert(delivery.seq) || delivery.redelivered);
        assert!(delivery.count <= LIMIT && (is_fresh || !self.has_expired(delivery.seq)));
        self.held.push((id, delivery.seq, delivery.count));
    }

    fn settle(&mut self, index: usize, verdict: Verdict) {
        let (id, seq, count) = self.held.remove(index);
        let expelled =
            |otherwise| if self.rules.policy.death.is_some() { Fate::DeadLettered } else { otherwise };
        let expected = match verdict {
            Verdict::Ack | Verdict::Discard => Fate::Removed,
            Verdict::Reject => expelled(Fate::Removed),
            Verdict::Requeue if count == LIMIT => expelled(Fate::KeptAsDead),
            Verdict::Requeue | Verdict::Release if self.has_expired(seq) => expelled(Fate::Removed),
            Verdict::Requeue | Verdict::Release => Fate::Requeued,
        };
        let settlement = Settlement { seq, verdict, delivered_by: Some(AttachmentId(id)) };
        assert_eq!(self.rules.settle(settlement, &[]), expected);
        self.ready.extend((expected == Fate::Requeued).then_some(place(seq)));
    }

    /// Takes the rows now and hands them over later, as a query does.
    fn begin_read(&mut self, limit: usize) {
        self.rules.trim(limit);
        if self.reading.is_some() {
            return;
        }
        self.rules.forget_removals();
        let Some(read) = self.rules.next_read(limit) else { return };
        let mut rows: Vec<_> = self.rows.values().cloned().collect();
        rows.retain(|row| match &read {
            Read::Page(range, _) | Read::ToPurge(range) => range.contains(&row.seq),
            Read::Returned(seqs, _) => seqs.contains(&row.seq),
            Read::Expiring(start, _) => row.expires_at.is_some_and(|time| (time, row.seq) >= *start),
        });
        if let Read::Expiring(_, now) = read {
            rows.sort_by_key(|row| row.expires_at);
            rows.truncate(1 + rows.iter().filter(|row| row.expires_at <= Some(now)).count());
        }
        rows.truncate(1 + limit / 300);
        self.reading = Some((read, Found { stubs: rows.iter().map(Row::stub).collect(), rows }));
    }

    fn run_round(&mut self) {
        if self.is_purging {
            self.take(Step::Purge);
        }
        let round = [Step::EndCommit, Step::EndRead, Step::Deliver, Step::BeginCommit, Step::BeginRead(600)];
        round.into_iter().for_each(|step| self.take(step));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_history_keeps_order_limits_and_counts_and_can_be_drained(
        policy in policy(),
        steps in prop::collection::vec(step(), 0..300),
    ) {
        let mut world = World::new(policy);
        steps.into_iter().for_each(|step| world.take(step));

        world.take(Step::Wait(30));
        (0..200).for_each(|_| world.run_round());
        world.take(Step::Wait(100));
        (0..200).for_each(|_| world.run_round());
        prop_assert!(!world.is_too_long() && !world.ready.iter().any(|(_, seq)| world.has_expired(*seq)));

        world.take(Step::Subscribe(9, 3));
        for _ in 0..300 {
            world.run_round();
            while !world.held.is_empty() {
                world.settle(0, Verdict::Ack);
            }
        }
        prop_assert!(world.rows.is_empty());
    }
}
