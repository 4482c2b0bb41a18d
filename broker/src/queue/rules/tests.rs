//! Runs the rules against a table in memory, through random histories.

use std::collections::BTreeSet;

use postern_protocol::native::FrameLimit;
use postern_protocol::{Draft, MessageId};
use proptest::prelude::*;

use super::*;

const LIMIT: u32 = 3;

#[derive(Clone, Debug)]
enum Step {
    Publish(u8),
    BeginCommit,
    EndCommit,
    Subscribe(u64, u32),
    Detach(u64, Parting),
    Deliver,
    Settle(prop::sample::Index, Verdict),
    BeginRead(usize),
    EndRead,
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    let verdict =
        prop::sample::select(vec![Verdict::Ack, Verdict::Discard, Verdict::Requeue, Verdict::Release]);
    let parting = prop::sample::select(vec![Parting::ClientLeft, Parting::Interrupted]);
    prop_oneof![
        4 => (1..6_u8).prop_map(Step::Publish),
        5 => Just(Step::BeginCommit),
        5 => Just(Step::EndCommit),
        3 => (0..3_u64, 1..4_u32).prop_map(|(id, prefetch)| Step::Subscribe(id, prefetch)),
        1 => (0..3_u64, parting).prop_map(|(id, parting)| Step::Detach(id, parting)),
        8 => Just(Step::Deliver),
        8 => (any::<prop::sample::Index>(), verdict).prop_map(|(index, verdict)| Step::Settle(index, verdict)),
        5 => (1..1500_usize).prop_map(Step::BeginRead),
        5 => Just(Step::EndRead),
        1 => Just(Step::Crash),
    ]
}

struct World {
    rules: Rules,
    state: QueueState,
    /// The live rows.
    rows: BTreeMap<Seq, Row>,
    committing: Option<Commit>,
    reading: Option<(Read, Vec<Row>)>,
    prefetches: BTreeMap<u64, u32>,
    held: Vec<(u64, Seq, u32)>,
    /// Committed, and neither held nor settled.
    ready: BTreeSet<Seq>,
    seen: BTreeSet<Seq>,
}

impl World {
    fn new() -> Self {
        let (state, rows, committing, reading, prefetches, held, ready, seen) = Default::default();
        let mut world = Self {
            rules: Rules::new(state),
            state,
            rows,
            committing,
            reading,
            prefetches,
            held,
            ready,
            seen,
        };
        world.take(Step::Crash);
        world
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Publish(count) => (0..count).for_each(|size| {
                let draft = Draft { body: &vec![0; size.into()], ..Draft::default() };
                self.rules.publish(Message::new(MessageId::from_random(0), Timestamp(0), draft));
            }),
            Step::BeginCommit => _ = self.committing.get_or_insert_with(|| self.rules.begin_commit(false)),
            Step::EndCommit => self.end_commit(),
            Step::Subscribe(id, prefetch) => {
                self.prefetches.entry(id).or_insert(prefetch);
                self.rules.subscribe(
                    AttachmentId(id),
                    Subscription { consumer: 0, prefetch, credit: u32::MAX, frames: FrameLimit::default() },
                );
            }
            Step::Detach(id, parting) => {
                self.rules.detach(AttachmentId(id), parting);
                self.prefetches.remove(&id);
                let held = self.held.extract_if(.., |(holder, ..)| *holder == id);
                self.ready.extend(
                    held.filter(|(.., count)| parting == Parting::Interrupted || *count < LIMIT)
                        .map(|(_, seq, _)| seq),
                );
            }
            Step::Deliver => self.deliver(),
            Step::Settle(index, verdict) if !self.held.is_empty() => {
                self.settle(index.index(self.held.len()), verdict)
            }
            Step::Settle(..) => {}
            Step::BeginRead(limit) => self.begin_read(limit),
            Step::EndRead => {
                assert!(self.reading.take().is_none_or(|(read, rows)| self.rules.add_rows(read, rows)))
            }
            Step::Crash => {
                self.rules = Rules::new(self.state);
                self.rules.policy.delivery_limit = Some(LIMIT);
                (self.committing, self.reading, self.prefetches, self.held) = Default::default();
                self.ready = self.rows.keys().copied().collect();
            }
        }
        let Levels { ready, unacked, .. } = self.rules.levels();
        assert_eq!((ready, unacked), (self.ready.len() as u64, self.held.len() as u64));
    }

    fn end_commit(&mut self) {
        let Some(Commit { state, changes, .. }) = self.committing.take() else { return };
        for (seq, message) in (self.state.next_seq..).zip(changes.inserts.iter().cloned()) {
            self.rows.insert(seq, Row { seq, failures: 0, message });
            self.ready.insert(seq);
        }
        for (seq, FailedRow { failures, dead }) in changes.failed {
            self.rows.get_mut(&seq).unwrap().failures = failures;
            self.rows.retain(|kept, _| dead.is_none() || *kept != seq);
        }
        changes.deletes.iter().for_each(|seq| assert!(self.rows.remove(seq).is_some()));
        let bytes = self.rows.values().map(|row| row.message.body().len() as u64).sum();
        assert_eq!((state.messages, state.bytes), (self.rows.len() as u64, bytes));
        assert!(self.rows.keys().all(|seq| (state.first_seq..state.next_seq).contains(seq)));
        self.state = state;
        self.rules.committed(changes.inserts);
    }

    fn deliver(&mut self) {
        while let Some((AttachmentId(id), delivery)) = self.rules.next_delivery() {
            assert_eq!(self.ready.pop_first(), Some(delivery.seq), "the first ready message goes first");
            assert!(self.seen.insert(delivery.seq) || delivery.redelivered);
            assert!(delivery.count <= LIMIT);
            self.held.push((id, delivery.seq, delivery.count));
            assert!(
                self.held.iter().filter(|(holder, ..)| *holder == id).count()
                    <= self.prefetches[&id] as usize
            );
        }
    }

    fn settle(&mut self, index: usize, verdict: Verdict) {
        let (id, seq, count) = self.held.remove(index);
        let expected = match verdict {
            Verdict::Ack | Verdict::Discard => Fate::Removed,
            Verdict::Requeue if count == LIMIT => Fate::KeptAsDead,
            Verdict::Requeue | Verdict::Release => Fate::Requeued,
        };
        assert_eq!(
            self.rules.settle(Settlement { seq, verdict, delivered_by: AttachmentId(id) }, None),
            expected
        );
        self.ready.extend((expected == Fate::Requeued).then_some(seq));
    }

    /// Takes the rows now and hands them over later, as a query does.
    fn begin_read(&mut self, limit: usize) {
        self.rules.trim(limit);
        let Some((read, _)) = self.rules.wanted_read(limit).filter(|_| self.reading.is_none()) else {
            return;
        };
        let is_wanted = |row: &&Row| match &read {
            Read::Page(range) => range.contains(&row.seq),
            Read::Returned(seqs) => seqs.contains(&row.seq),
        };
        let rows = self.rows.values().filter(is_wanted).take(1 + limit / 300).cloned().collect();
        self.reading = Some((read, rows));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_history_keeps_order_and_counts_and_can_be_drained(steps in prop::collection::vec(step(), 0..300)) {
        let mut world = World::new();
        steps.into_iter().for_each(|step| world.take(step));
        world.take(Step::Subscribe(9, 3));
        for _ in 0..500 {
            [Step::EndCommit, Step::EndRead, Step::Deliver].into_iter().for_each(|step| world.take(step));
            while !world.held.is_empty() {
                world.settle(0, Verdict::Ack);
            }
            [Step::BeginCommit, Step::BeginRead(600)].into_iter().for_each(|step| world.take(step));
        }
        prop_assert!(world.rows.is_empty());
    }
}
