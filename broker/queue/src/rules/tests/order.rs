//! Order by key, however commits, reads, failures and crashes interleave. The bounds on the lines are tiny in tests.

use postern_protocol::encoding::{Encoding, Raw};
use postern_protocol::{OrderKey, OrderedBy};

use super::*;

const CLIENT: AttachmentId = AttachmentId(1);

#[derive(Clone, Debug)]
enum Step {
    /// Each with its key, of which 0 is none, and its time to live.
    Publish(Vec<(u8, Option<u8>)>),
    BeginCommit,
    StoreCommit,
    EndCommit,
    BeginRead(usize),
    EndRead,
    Deliver,
    Settle(Index, Verdict),
    /// An operator deletes any stored message.
    Delete(Index),
    Purge,
    Wait(u8),
    /// Whether the client comes back with what it holds.
    Crash(bool),
}

fn step() -> impl Strategy<Value = Step> {
    use Verdict::{Ack, DeadLetter, Release, Requeue, RequeueAfter};
    let verdict = select(vec![
        Ack,
        Ack,
        Ack,
        DeadLetter,
        Requeue,
        Release,
        RequeueAfter(millis(25)),
    ]);
    let message = (
        select(vec![0, 1, 1, 1, 1, 2, 2, 3, 4, 5]),
        prop::option::weighted(0.1, 1..80_u8),
    );
    prop_oneof![
        10 => prop::collection::vec(message, 1..8).prop_map(Step::Publish),
        10 => Just(Step::BeginCommit),
        5 => Just(Step::StoreCommit),
        12 => Just(Step::EndCommit),
        14 => (1..1500_usize).prop_map(Step::BeginRead),
        14 => Just(Step::EndRead),
        14 => Just(Step::Deliver),
        12 => (any::<Index>(), verdict).prop_map(|(index, verdict)| Step::Settle(index, verdict)),
        2 => any::<Index>().prop_map(Step::Delete),
        1 => Just(Step::Purge),
        4 => (1..20_u8).prop_map(Step::Wait),
        2 => any::<bool>().prop_map(Step::Crash),
    ]
}

struct World {
    queue: Driven,
    held: Vec<Delivery>,
    seen: BTreeSet<Seq>,
    /// What the present owner has been told to hold back, and until when.
    backing_off: BTreeMap<Seq, Timestamp>,
    has_crashed: bool,
    is_purging: bool,
    published: u64,
}

impl World {
    fn new(arguments: QueueArguments) -> Self {
        let ordered_by = Some(OrderedBy::Header("key".into()));
        let mut queue = Driven::new(setup(
            QueueArguments {
                ordered_by,
                ..arguments
            },
            true,
        ));
        queue.rules.subscribe(CLIENT, subscription(5));
        Self {
            queue,
            held: Vec::new(),
            seen: BTreeSet::new(),
            backing_off: BTreeMap::new(),
            has_crashed: false,
            is_purging: false,
            published: 0,
        }
    }

    fn key_of(&self, seq: Seq) -> Option<OrderKey> {
        self.queue.tables.rows[&seq].order.key
    }

    fn stored(&self) -> Vec<RowSummary> {
        self.queue
            .tables
            .rows
            .values()
            .map(|row| row.summary())
            .collect()
    }

    fn take(&mut self, step: Step) {
        let stored = self.stored();
        let rules = &mut self.queue.rules;
        match step {
            Step::Publish(batch) => batch
                .into_iter()
                .for_each(|(key, ttl)| self.publish(key, ttl)),
            Step::BeginCommit => self.queue.begin_commit(),
            Step::StoreCommit => self.queue.store_commit(),
            Step::EndCommit => _ = self.queue.end_commit(),
            Step::BeginRead(limit) => self.queue.begin_read(limit, 1 + limit / 300),
            Step::EndRead => _ = self.queue.end_read(),
            Step::Deliver => {
                while let Some((_, delivery)) = self.queue.rules.next_delivery() {
                    self.receive(delivery);
                }
                self.queue.rules.shed();
            }
            Step::Settle(index, verdict) if !self.held.is_empty() => {
                self.settle(index.index(self.held.len()), verdict)
            }
            Step::Delete(index) if !stored.is_empty() => {
                let seq = index.get(&stored).seq;
                let stored = if rules.needs_summary(seq) {
                    &stored[..]
                } else {
                    &[]
                };
                rules.ack_from_sql(seq, stored);
                self.held.retain(|held| held.seq != seq);
            }
            Step::Settle(..) | Step::Delete(_) => {}
            Step::Purge => self.is_purging = rules.purge().is_none(),
            Step::Wait(time) => rules.now = rules.now.plus(millis(time)),
            Step::Crash(comes_back) => self.crash(comes_back),
        }
        assert_eq!(self.queue.rules.levels().unacked, self.held.len() as u64);
        assert!(!self.queue.rules.is_miscounted());
    }

    fn publish(&mut self, key: u8, ttl: Option<u8>) {
        self.published += 1;
        let json = format!(r#"{{"key":"{}"}}"#, "k".repeat(key.into()));
        let ttl = ttl.map(|ttl| ttl.to_string());
        let draft = Draft {
            routing_key: &self.published.to_string(),
            headers: Raw::parse(Encoding::Json, json.as_bytes()).ok(),
            basic_properties: &Properties {
                expiration: ttl.as_deref().map(str::as_bytes),
                ..Properties::default()
            }
            .encode(),
            ..Draft::default()
        };
        let rules = &mut self.queue.rules;
        rules.publish(Message::new(MessageId::from_random(0), rules.now, draft));
    }

    fn receive(&mut self, delivery: Delivery) {
        let seq = delivery.seq;
        if let Some(key) = self.key_of(seq) {
            let first = self
                .queue
                .tables
                .rows
                .values()
                .find(|row| row.order.key == Some(key));
            assert_eq!(
                first.unwrap().seq,
                seq,
                "only the first stored message of a key is delivered"
            );
            assert!(
                self.held
                    .iter()
                    .all(|held| self.key_of(held.seq) != Some(key))
            );
            assert!(
                self.backing_off
                    .get(&seq)
                    .is_none_or(|until| *until <= self.queue.rules.now)
            );
            assert!(self.queue.tables.rows[&seq].order.retry_at <= self.queue.rules.now);
        }
        let was_seen = !self.seen.insert(seq) || delivery.count > 1;
        assert!(was_seen == delivery.redelivered || (self.has_crashed && delivery.redelivered));
        assert!(Some(seq) < self.queue.tables.state.positions.priorities[0].horizon);
        self.held.push(delivery);
    }

    fn settle(&mut self, index: usize, verdict: Verdict) {
        let seq = self.held.remove(index).seq;
        if let Verdict::RequeueAfter(delay) = verdict {
            self.backing_off
                .insert(seq, self.queue.rules.now.plus(delay));
        }
        let settlement = Settlement {
            delivered_by: Some(CLIENT),
            ..Settlement::wherever(seq, verdict)
        };
        self.queue.rules.settle(settlement, &[]);
    }

    fn crash(&mut self, comes_back: bool) {
        self.queue.crash();
        (self.has_crashed, self.is_purging) = (true, false);
        self.backing_off.clear();
        self.held.retain(|_| comes_back);
        let holding = |held: &Delivery| Holding {
            seq: held.seq,
            consumer: 1,
            delivered_by: CLIENT,
            failures: held.count - 1,
        };
        let (holdings, stored) = (self.held.iter().map(holding).collect(), self.stored());
        assert!(self.queue.rules.hold(CLIENT, holdings, &stored).is_empty());
        self.queue.rules.subscribe(CLIENT, subscription(5));
    }

    fn run_round(&mut self) {
        if self.is_purging {
            self.take(Step::Purge);
        }
        for step in [
            Step::EndCommit,
            Step::EndRead,
            Step::Deliver,
            Step::BeginCommit,
            Step::BeginRead(600),
        ] {
            self.take(step);
        }
    }

    /// The ready messages, as an operator would be shown them.
    fn browsed(&self) -> u64 {
        let spans = self
            .queue
            .rules
            .survey(&SurveyRequest {
                count: 1000,
                ..SurveyRequest::default()
            })
            .spans;
        spans
            .into_iter()
            .map(|span| self.queue.tables.rows.range(span).count() as u64)
            .sum()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_key_stays_in_order_and_a_stuck_one_holds_up_no_other(
        max_length in prop::option::weighted(0.3, 5..30_u64),
        steps in prop::collection::vec(step(), 0..300),
    ) {
        let mut world = World::new(QueueArguments { max_length, ..QueueArguments::default() });
        steps.into_iter().for_each(|step| world.take(step));

        // Whatever key is held now stays stuck, while all others are served.
        let stuck = world.held.iter().find_map(|held| world.key_of(held.seq));
        for _ in 0..500 {
            world.take(Step::Wait(1));
            world.run_round();
            while let Some(index) = world.held.iter().position(|held| stuck.is_none() || world.key_of(held.seq) != stuck) {
                world.settle(index, Verdict::Ack);
            }
        }
        prop_assert!(world.queue.tables.rows.values().all(|row| stuck.is_some() && row.order.key == stuck));
        let ready = world.queue.rules.levels().ready;
        prop_assert!(ready == world.browsed() && ready <= max_length.unwrap_or(u64::MAX));

        for _ in 0..4 * ready + 10 {
            world.run_round();
            if !world.held.is_empty() {
world.settle(0, Verdict::Ack);
}
        }
        prop_assert!(world.queue.tables.rows.is_empty());
        world.queue.rules.trim(0);
        prop_assert_eq!(world.queue.rules.cached_bytes(), 0);
    }
}
