//! A stream's readers get every offset from their start, in order, unless retention has removed it.

use postern_protocol::StreamStart;

use super::*;

const PREFETCH: u32 = 3;

#[derive(Clone, Debug)]
enum Step {
    Publish(u8),
    Subscribe(StreamStart),
    Ack,
    BeginCommit,
    StoreCommit,
    EndCommit,
    BeginRead(usize),
    EndRead,
    Wait(u8),
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    let start = prop_oneof![
        select(vec![StreamStart::Last, StreamStart::Next]),
        (0..60_u64).prop_map(StreamStart::Offset),
        (0..200_000_u64).prop_map(|micros| StreamStart::Time(Timestamp(micros))),
    ];
    prop_oneof![
        10 => (0..8_u8).prop_map(Step::Publish),
        2 => start.prop_map(Step::Subscribe),
        5 => Just(Step::Ack),
        6 => Just(Step::BeginCommit),
        4 => Just(Step::StoreCommit),
        6 => Just(Step::EndCommit),
        6 => (1..1500_usize).prop_map(Step::BeginRead),
        6 => Just(Step::EndRead),
        3 => (1..20_u8).prop_map(Step::Wait),
        1 => Just(Step::Crash),
    ]
}

struct World {
    queue: Driven,
    /// Where each reader would go on, and how many deliveries it holds.
    readers: Vec<(StreamStart, u32)>,
}

impl World {
    /// The first offset that the stream still has, and that is not before `start`.
    fn expected(&self, start: StreamStart) -> Option<Seq> {
        let times = &self.queue.tables.append_times;
        let Kind::Stream(stream) = &self.queue.rules.kind else {
            panic!("not a stream")
        };
        stream.offsets.clone().find(|offset| match start {
            StreamStart::Time(time) => times[offset] >= time,
            other => matches!(other, StreamStart::Offset(first) if *offset >= first),
        })
    }

    fn subscribe(&mut self, id: usize, start: StreamStart) {
        let mut reader = subscription(PREFETCH);
        reader.terms.start = Some(start);
        self.queue.rules.subscribe(AttachmentId(id as u64), reader);
    }

    fn take(&mut self, step: Step) {
        let rules = &mut self.queue.rules;
        match step {
            Step::Publish(size) => {
                let sent = Sent {
                    size,
                    ttl: Some(0),
                    ..Sent::default()
                };
                rules.publish(sent.message(0, rules.now));
            }
            Step::Subscribe(start) => {
                let times = self.queue.confirmed_append_times();
                let last = times.iter().copied().max();
                let fixed = match start {
                    StreamStart::Next => StreamStart::Offset(times.len() as u64),
                    StreamStart::Last => StreamStart::Time(last.unwrap_or_default()),
                    fixed => fixed,
                };
                self.subscribe(self.readers.len(), start);
                self.readers.push((fixed, 0));
            }
            Step::Ack => {
                for (id, (_, held)) in (0..).zip(&mut self.readers) {
                    let ack = Settlement {
                        seq: 0,
                        verdict: Verdict::FreeSlot(1),
                        delivered_by: Some(AttachmentId(id)),
                        failures: None,
                    };
                    (0..std::mem::take(held)).for_each(|_| _ = rules.settle(ack, &[]));
                }
            }
            Step::BeginCommit => self.queue.begin_commit(),
            Step::StoreCommit => self.queue.store_commit(),
            Step::EndCommit => _ = self.queue.end_commit(),
            Step::BeginRead(limit) => self.queue.begin_read(limit, 1 + limit / 300),
            Step::EndRead => _ = self.queue.end_read(),
            Step::Wait(time) => rules.now = rules.now.plus(millis(time)),
            Step::Crash => {
                self.queue.crash();
                for id in 0..self.readers.len() {
                    self.readers[id].1 = 0;
                    self.subscribe(id, self.readers[id].0);
                }
            }
        }
        while let Some((AttachmentId(id), delivery)) = self.queue.rules.next_delivery() {
            let (start, held) = self.readers[id as usize];
            assert!(delivery.offset() == self.expected(start) && held < PREFETCH);
            self.readers[id as usize] = (StreamStart::Offset(delivery.seq + 1), held + 1);
        }
        self.queue.rules.shed();
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn readers_miss_nothing_and_retention_removes_just_enough(
        max_length_bytes in prop::option::of(0..150_u64),
        max_age in prop::option::of((20..200_u8).prop_map(millis)),
        steps in prop::collection::vec(step(), 0..250),
    ) {
        let arguments = QueueArguments { kind: QueueKind::Stream, max_length_bytes, max_age, ..Default::default() };
        let mut world = World { queue: Driven::new(setup(arguments, false)), readers: Vec::new() };
        let round = [Step::EndCommit, Step::EndRead, Step::Ack, Step::BeginCommit, Step::BeginRead(1500)];
        steps.into_iter().chain(round.into_iter().cycle().take(1500)).for_each(|step| world.take(step));

        prop_assert!(world.readers.iter().all(|(start, _)| world.expected(*start).is_none()));
        let Driven { rules, tables, .. } = &world.queue;
        let count = tables.rows.len() as u64;
        let end = tables.append_times.len() as u64;
        prop_assert!(tables.append_times.keys().copied().eq(0..end));
        prop_assert!(tables.rows.keys().copied().eq(end - count..end));
        let is_too_old = |offset| max_age.is_some_and(|age| tables.append_times[&offset].plus(age) <= rules.now);
        let exceeds = |bytes| max_length_bytes.is_some_and(|max| bytes > max);
        prop_assert!(count == 0 || !is_too_old(end - count));
        prop_assert!(count <= 1 || !exceeds(tables.state.bytes));
        prop_assert!(count == end || is_too_old(end - count - 1) || exceeds(tables.state.bytes + 7));
    }
}
