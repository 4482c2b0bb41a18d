//! Priorities, delays, retries, expiry, limits and keys together, against a model that keeps everything in a list.
//!
//! After each step the rules run until they have nothing left to do. Then both must agree on every answer.

use super::*;

const CLIENT: AttachmentId = AttachmentId(1);

#[derive(Clone, Debug)]
enum Step {
    Publish(Sent),
    Get,
    Settle(Index, Verdict),
    Wait(u8),
    Purge,
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    use Verdict::{Ack, Reject, Requeue};
    let verdict = prop_oneof![
        select(vec![Ack, Reject, Requeue, Requeue]),
        (0..40_u8).prop_map(|delay| Verdict::RequeueAfter(millis(delay))),
    ];
    prop_oneof![
        30 => Sent::any().prop_map(Step::Publish),
        20 => Just(Step::Get),
        15 => (any::<Index>(), verdict).prop_map(|(index, verdict)| Step::Settle(index, verdict)),
        8 => (1..30_u8).prop_map(Step::Wait),
        1 => Just(Step::Purge),
        2 => Just(Step::Crash),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Delayed(Timestamp),
    Ready,
    Held,
}

#[derive(Clone, Copy)]
struct Entry {
    number: u64,
    sent: Sent,
    status: Status,
    failures: u32,
    expires_at: Option<Timestamp>,
}

#[derive(Default)]
struct Model {
    arguments: QueueArguments,
    now: Timestamp,
    /// In the order that they last joined the queue, or its delayed messages.
    entries: Vec<Entry>,
    keys: BTreeMap<u8, Timestamp>,
    dead_letters: Vec<(u64, Reason)>,
}

impl Model {
    fn count(&self, counts: impl Fn(Status) -> bool) -> u64 {
        let statuses = self.entries.iter().map(|entry| entry.status);
        statuses.filter(|status| counts(*status)).count() as u64
    }

    fn ready(&self) -> u64 {
        self.count(|status| status == Status::Ready)
    }

    fn head(&self) -> Option<usize> {
        let ready = (0..self.entries.len()).filter(|at| self.entries[*at].status == Status::Ready);
        let top = self.arguments.max_priority;
        ready.min_by_key(|at| Reverse(self.entries[*at].sent.priority.min(top)))
    }

    fn position(&self, picks: impl Fn(&Entry) -> bool) -> Option<usize> {
        self.entries.iter().position(picks)
    }

    fn expel(&mut self, index: usize, reason: Reason) {
        self.dead_letters
            .push((self.entries.remove(index).number, reason));
    }

    fn publish(&mut self, number: u64, sent: Sent) -> Admission {
        let until = sent.key.and_then(|key| self.keys.get(&key));
        if until.is_some_and(|until| *until > self.now) {
            return Admission::Duplicate;
        }
        let waiting = match sent.delay {
            0 => self.ready(),
            _ => self.count(|status| status != Status::Held),
        };
        if self.arguments.overflow != Overflow::DropHead
            && self.arguments.max_length.is_some_and(|max| waiting >= max)
        {
            let is_kept = self.arguments.overflow == Overflow::RejectPublishDlx;
            self.dead_letters
                .extend(is_kept.then_some((number, Reason::MaxLength)));
            return Admission::Refused;
        }
        self.keys
            .extend(sent.key.map(|key| (key, self.now.plus(millis(50)))));
        let status = Status::Delayed(self.now.plus(millis(sent.delay)));
        self.entries.push(Entry {
            number,
            sent,
            status,
            failures: 0,
            expires_at: None,
        });
        Admission::Taken
    }

    fn settle(&mut self, number: u64, verdict: Verdict) {
        let index = self.position(|entry| entry.number == number).unwrap();
        self.entries[index].failures += 1;
        let entry = self.entries[index];
        let delay = match verdict {
            Verdict::Ack => return self.entries.retain(|entry| entry.number != number),
            Verdict::Reject => return self.expel(index, Reason::Rejected),
            _ if entry.failures == 3 => return self.expel(index, Reason::DeliveryLimit),
            Verdict::RequeueAfter(delay) => delay,
            _ => self.arguments.shortest_retry.unwrap_or_default() * entry.failures,
        };
        self.entries[index].status = Status::Ready;
        if !delay.is_zero() {
            self.entries.remove(index);
            let status = Status::Delayed(self.now.plus(delay));
            self.entries.push(Entry { status, ..entry });
        }
    }

    fn expire(&mut self) {
        let is_over = |entry: &Entry, now| {
            entry.status != Status::Held && entry.expires_at.is_some_and(|time| time <= now)
        };
        while let Some(index) = self.position(|entry| is_over(entry, self.now)) {
            self.expel(index, Reason::Expired);
        }
    }

    fn catch_up(&mut self) {
        self.expire();
        let due_at = |entry: &Entry| match entry.status {
            Status::Delayed(time) => time,
            _ => Timestamp(u64::MAX),
        };
        let is_due = |entry: &mut Entry| due_at(entry) <= self.now;
        let mut due: Vec<_> = self.entries.extract_if(.., is_due).collect();
        due.sort_by_key(due_at);
        for mut entry in due {
            let own = entry.sent.ttl.map(millis);
            let ttl = own.into_iter().chain(self.arguments.message_ttl).min();
            if entry.failures == 0 {
                entry.expires_at = ttl.map(|ttl| self.now.plus(ttl));
            }
            entry.status = Status::Ready;
            self.entries.push(entry);
        }
        // A newcomer with no time to live still pushes the head out, as in RabbitMQ.
        while let Some(head) = self.head() {
            let is_too_long = self.ready() > self.arguments.max_length.unwrap_or(u64::MAX);
            match self.entries[head].expires_at {
                Some(time) if time <= self.now => self.expel(head, Reason::Expired),
                _ if is_too_long && self.arguments.overflow == Overflow::DropHead => {
                    self.expel(head, Reason::MaxLength)
                }
                _ => break,
            }
        }
        self.expire();
    }
}

/// Makes one read or one commit, as the actor would, and returns whether there was any to make.
fn work(queue: &mut Driven) -> bool {
    queue.rules.shed();
    if let Kind::Queue(queue) = &mut queue.rules.kind {
        queue.messages.expiry.0.paused_until = Timestamp(0);
    }
    queue.begin_read(600, usize::MAX);
    let has_read = queue.end_read();
    let commits = !has_read && queue.rules.has_changes();
    if commits {
        queue.begin_commit();
        queue.end_commit();
    }
    has_read || commits
}

fn repeat_until_answered<T>(queue: &mut Driven, ask: impl Fn(&mut Rules) -> Option<T>) -> T {
    (0..1000)
        .find_map(|_| ask(&mut queue.rules).or_else(|| work(queue).then_some(None)?))
        .expect("there was no answer")
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_rules_agree_with_a_naive_model(
        arguments in any_arguments(),
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let mut queue = Driven::new(setup(arguments.clone(), true));
        let mut model = Model { arguments, ..Model::default() };
        let mut held = Vec::new();
        for (number, step) in (0..).zip(steps) {
            match step {
                Step::Publish(sent) => {
                    let admission = queue.tables.publish(&mut queue.rules, sent.message(number, model.now));
                    prop_assert_eq!(admission, model.publish(number, sent));
                }
                Step::Get => {
                    let got = repeat_until_answered(&mut queue, |rules| match rules.fetch((CLIENT, 0)) {
                        Fetched::Message(delivery) => Some(Some(delivery)),
                        Fetched::Nothing => Some(None),
                        Fetched::NotLoaded => None,
                    });
                    let expected = model.head().map(|index| &mut model.entries[index]).map(|entry| {
                        entry.status = Status::Held;
                        (entry.number, entry.failures + 1)
                    });
                    prop_assert_eq!(got.as_ref().map(|got| (number_in(&got.message), got.count)), expected);
                    held.extend(got);
                }
                Step::Settle(index, verdict) if !held.is_empty() => {
                    let Delivery { seq, message, .. } = held.remove(index.index(held.len()));
                    queue.rules.settle(Settlement { delivered_by: Some(CLIENT), ..Settlement::wherever(seq, verdict) }, &[]);
                    model.settle(number_in(&message), verdict);
                }
                Step::Settle(..) => {}
                Step::Wait(time) => {
                    model.now = model.now.plus(millis(time));
                    queue.rules.now = model.now;
                }
                Step::Purge => {
                    let expected = model.entries.extract_if(.., |entry| entry.status != Status::Held).count() as u64;
                    prop_assert_eq!(repeat_until_answered(&mut queue, Rules::purge), expected);
                }
                Step::Crash => {
                    queue.crash();
                    held.clear();
                    for entry in model.entries.iter_mut().filter(|entry| entry.status == Status::Held) {
                        entry.status = Status::Ready;
                    }
                }
            }
            model.catch_up();
            prop_assert!((0..1000).any(|_| !work(&mut queue)), "the rules never came to rest");
            let Levels { ready, unacked, delayed, .. } = queue.rules.levels();
            let is_delayed = |status| matches!(status, Status::Delayed(_));
            prop_assert_eq!((ready, unacked, delayed), (model.ready(), held.len() as u64, model.count(is_delayed)));
            for letters in [&mut queue.tables.dead_letters, &mut model.dead_letters] {
                letters.sort_by_key(|(number, _)| *number);
            }
            prop_assert_eq!(&queue.tables.dead_letters, &model.dead_letters);
        }
    }
}
