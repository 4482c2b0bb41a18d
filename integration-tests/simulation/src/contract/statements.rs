//! A seeded history of writes, with every read after each. Its transcript must be the same on any store.

use std::fmt::Debug;
use std::sync::Arc;

use postern_catalog::{CatalogCopy, CopyWrite, Id, Level, QueueId, Record};
use postern_protocol::death::{Death, Reason, Target};
use postern_protocol::{Message, OrderKey, Timestamp};
use postern_queue::{
    Changes, Contents, DeadLetter, Delayed, FailedRow, Forward, Handoff, HandoffContents,
    HandoffId, Order, PageSize, PriorityState, QueueState, ReturnAddress, Row, Seq,
};
use postern_store::{QueueWrite, Store, StoreError, Undelivered};

use super::rows::{EXCHANGE, QUEUES, found, insertion, message, queue};
use super::servers::Servers;
use crate::chance::Chance;

const STEPS: u64 = 60;
const SOURCE: QueueId = QUEUES[0];
const TARGET: QueueId = QUEUES[1];
const ALL_BYTES: usize = 1 << 24;
/// The first seq of priority 1.
const HIGHER: Seq = 1 << 55;

struct Script {
    chance: Chance,
    store: Store,
    lines: Vec<String>,
}

pub async fn transcript(servers: impl Servers) -> Vec<String> {
    let (store, copy) = servers.open(1).await;
    let mut script = Script {
        chance: Chance::new(3),
        store,
        lines: Vec::new(),
    };
    script.note("status", copy.status().await);
    let expected = found(&*copy).await;
    let commits = script.store.queues.commits.clone();
    let (first_fence, _) = commits.acquire(SOURCE, Id(5)).await.unwrap();
    let (fence, _) = commits.acquire(SOURCE, Id(5)).await.unwrap();
    assert!(matches!(
        commits.commit_alone(insertion(first_fence, 0)).await,
        Err(StoreError::NotOwner)
    ));
    assert!(matches!(
        commits.acquire(SOURCE, Id(4)).await,
        Err(StoreError::NotOwner)
    ));
    assert!(matches!(
        commits.acquire(Id(99), Id(5)).await,
        Err(StoreError::NotOwner)
    ));

    for version in 1..=STEPS {
        let changes = Arc::new(script.draw_changes(version).await);
        let state = QueueState {
            version,
            messages: version,
            ..QueueState::default()
        };
        commits
            .commit_alone(QueueWrite {
                queue: queue(SOURCE),
                fence,
                state,
                changes,
                after: None,
            })
            .await
            .unwrap();
        servers
            .publish_from_sql(EXCHANGE, &version.to_string())
            .await;
        script.read_queue(version).await;
        script.relay(version).await;
    }
    let repeated = commits.commit_alone(insertion(fence, 0)).await;
    assert!(
        matches!(repeated, Err(StoreError::DataRejected(_))),
        "{repeated:?}"
    );
    let (fence, state) = commits.acquire(SOURCE, Id(6)).await.unwrap();
    script.note("acquired", Ok((fence.token, fence.first_version, &state)));
    script.note("recounted", commits.recount(SOURCE, &state).await);

    let deletion = || CopyWrite {
        expected,
        position: 2,
        next_id: Id(21),
        level: Level(2),
        changes: vec![(SOURCE, Some(Record::DeletedQueue)), (Id(2), None)],
        is_complete: false,
    };
    script.note("copied", copy.write(deletion()).await);
    script.note("copied again", copy.write(deletion()).await);
    script.note("records", copy.records().await);
    let status = copy.status().await;
    script.note(
        "level",
        status.map(|status| status.map(|status| status.level)),
    );
    let cleaner = script.store.cleaner.clone();
    cleaner.reap(&[SOURCE], &|_| {}).await.unwrap();
    script.note(
        "reaped",
        cleaner.already_reaped(&[SOURCE, TARGET, Id(99)]).await,
    );
    assert!(matches!(
        commits.commit_alone(insertion(fence, STEPS)).await,
        Err(StoreError::NotOwner)
    ));
    script.read_queue(STEPS).await;
    script.note("founded again", copy.found(8).await);
    script.note("status", copy.status().await);
    script.lines
}

/// A message's `Debug` leaves out its bytes.
fn checksum(message: &Message) -> u64 {
    message.as_bytes().iter().fold(0, |sum, byte| {
        sum.wrapping_mul(31).wrapping_add((*byte).into())
    })
}

impl Script {
    fn note(&mut self, call: &str, answer: Result<impl Debug, StoreError>) {
        self.lines.push(format!("{call}: {:?}", answer.unwrap()));
    }

    fn time(&self) -> Timestamp {
        Timestamp(self.chance.among(1..50))
    }

    fn message(&self) -> Message {
        message(
            self.chance.among(0..1 << 40),
            self.chance.pick(&[0, 10, 10, 300, 9000, 70_000]),
        )
    }

    async fn draw_changes(&self, version: u64) -> Changes {
        let Self { chance, store, .. } = self;
        let expiry = || chance.one_in(2).then(|| self.time());
        let mut changes = Changes {
            appended_at: chance.one_in(2).then_some(Timestamp(version)),
            ..Changes::default()
        };
        for seq in [2 * version, 2 * version + 1, HIGHER + version] {
            let failures = chance.among(0..2) as u32;
            changes.inserts.push(Row {
                seq,
                failures,
                expires_at: expiry(),
                message: self.message(),
                order: Order {
                    key: OrderKey::new(chance.among(0..3)),
                    ..Order::default()
                },
            });
        }
        let delay = |number, contents| Delayed {
            key: (self.time(), number),
            failures: 1,
            expires_at: expiry(),
            contents,
        };
        changes
            .delayed
            .push(delay(2 * version, Contents::AtHand(self.message())));
        changes
            .seen_keys
            .insert([chance.among(0..8) as u8; 16], self.time());

        let live = store
            .queues
            .messages
            .summary_page(SOURCE, 0..2 * HIGHER, 1000)
            .await
            .unwrap();
        if let Some(&row) = live.get(chance.among(0..2 * version) as usize) {
            let fate = chance.among(0..6);
            changes.deletes.extend((fate > 1).then_some(row.seq));
            changes.large_deletes.clone_from(&changes.deletes);
            let stored = Contents::Stored(row);
            match fate {
                0 | 1 => {
                    _ = changes.failed.insert(
                        row.seq,
                        FailedRow {
                            failures: 3,
                            retry_at: expiry().unwrap_or_default(),
                            dead: (fate == 0).then_some(Reason::DeliveryLimit),
                        },
                    )
                }
                2 => changes.delayed.push(delay(2 * version + 1, stored)),
                3 => changes.dead_letters.push(DeadLetter {
                    contents: stored,
                    death: death(),
                }),
                4 => changes.forwards.push(forward(version, stored)),
                _ => {}
            }
        }
        let (due, _) = store
            .queues
            .messages
            .due(SOURCE, (self.time(), 0), Timestamp(50), 1)
            .await
            .unwrap();
        changes
            .woken
            .extend(due.iter().filter(|_| chance.one_in(2)).map(|row| row.key));
        let handoffs = store
            .queues
            .handoffs
            .due_handoffs(SOURCE, &[], 1)
            .await
            .unwrap();
        changes.taken.extend(handoffs.iter().map(|(id, ..)| *id));
        changes
    }

    async fn read_queue(&mut self, version: u64) {
        let chance = self.chance.clone();
        let Store {
            queues, cleaner, ..
        } = self.store.clone();
        let (messages, browser) = (queues.messages, queues.browser);
        let start = chance.among(0..2 * version);
        let span = start..chance.pick(&[start + 5, 2 * HIGHER]);
        let seqs = Vec::from_iter((0..6).map(|_| chance.among(0..2 * version + 4)));
        let bytes = chance.pick(&[1, 600, 20_000, ALL_BYTES]);
        let size = PageSize {
            count: chance.pick(&[1, 3, 100]),
            bytes,
        };
        let (key, time) = ((self.time(), start), self.time());
        let spans = [HIGHER..HIGHER + 3, span.clone()];

        self.note("page", messages.page(SOURCE, span.clone(), bytes).await);
        let order_keys = [2, 1].map(|key| OrderKey::new(key).unwrap());
        self.note(
            "page past",
            messages
                .page_past(SOURCE, span.clone(), bytes, &order_keys[1..])
                .await,
        );
        self.note(
            "of keys",
            messages
                .summaries_of_keys(
                    SOURCE,
                    &order_keys.map(|key| (key, span.clone())),
                    size.count,
                )
                .await,
        );
        let delayed = Vec::from_iter((1..50).map(|time| (Timestamp(time), start)));
        self.note(
            "delayed among",
            messages.delayed_among(SOURCE, &delayed).await,
        );
        self.note("rows", messages.rows(SOURCE, seqs.clone(), bytes).await);
        let whole = messages.message(SOURCE, start).await.unwrap();
        self.note("message", Ok(whole.as_ref().map(checksum)));
        let id = whole.unwrap_or_else(|| self.message()).id();
        self.note("by id", browser.find_by_id(SOURCE, &spans, id).await);
        self.note(
            "dead summaries",
            messages
                .dead_summaries(SOURCE, Vec::from_iter(span.clone().take(STEPS as usize)))
                .await,
        );
        self.note(
            "passed",
            browser.pass_queued(SOURCE, &spans, size.count.max(1)).await,
        );
        self.note("summaries", messages.summaries(SOURCE, seqs).await);
        self.note(
            "summary page",
            messages.summary_page(SOURCE, span, size.count).await,
        );
        self.note("expiring", messages.expiring(SOURCE, key, time).await);
        self.note("seek", messages.seek(SOURCE, time).await);
        self.note("due", messages.due(SOURCE, key, time, bytes).await);
        self.note("first delayed", messages.first_delayed(SOURCE, key).await);
        self.note("queued", browser.list_queued(SOURCE, &spans, size).await);
        self.note("dead", browser.list_dead(SOURCE, start, size).await);
        self.note("delayed", browser.list_delayed(SOURCE, key, size).await);
        let level = PriorityState {
            first_seq: chance.among(0..8),
            ..PriorityState::unused(0)
        };
        self.note(
            "passed",
            queues.commits.has_passed_rows(SOURCE, &[level]).await,
        );
        cleaner
            .forget_expired_keys(Timestamp(time.0 / 4))
            .await
            .unwrap();
        self.note(
            "keys",
            messages
                .seen_keys(SOURCE, &[0, 3, 7].map(|byte| [byte; 16]))
                .await,
        );
    }

    async fn relay(&mut self, version: u64) {
        let Store {
            queues,
            dead_letters,
            inbox,
            ..
        } = self.store.clone();
        let store = queues.handoffs;
        let bytes = self.chance.pick(&[1, 20_000, ALL_BYTES]);
        let to_both = |id, message| Handoff {
            id,
            contents: HandoffContents::Message(message),
            queues: QUEUES.into(),
        };

        let fresh = to_both(
            HandoffId {
                number: version,
                origin: 100 + version,
            },
            self.message(),
        );
        for is_repeat in [false, true] {
            store
                .hand_off(vec![fresh.clone()], is_repeat)
                .await
                .unwrap();
        }
        let live = [fresh.id.origin];
        let due = store.due_handoffs(TARGET, &live, bytes).await.unwrap();
        let show = |(id, contents, address): &(_, HandoffContents, _)| {
            format!("{id:?} {} {address:?}", contents.size())
        };
        self.note("handoffs", Ok(Vec::from_iter(due.iter().map(show))));
        self.note(
            "their bytes",
            store.due_handoff_bytes(TARGET, &live, bytes).await,
        );
        let mut queues = store.queues_with_due_handoffs(&live).await.unwrap();
        queues.sort();
        self.note("their queues", Ok(queues));
        self.note("in transit", store.is_in_transit(version, &QUEUES).await);

        self.note("origins", dead_letters.dead_letter_origins().await);
        let letters = dead_letters
            .dead_letters(
                HandoffId {
                    number: 0,
                    origin: 1,
                },
                bytes,
            )
            .await
            .unwrap();
        self.note(
            "letters",
            Ok(Vec::from_iter(letters.iter().map(
                |(id, death, message)| (id, death, checksum(message)),
            ))),
        );
        let posted = inbox.posted(self.chance.pick(&[1, 6, 100])).await.unwrap();
        self.note(
            "posted",
            Ok(Vec::from_iter(posted.iter().map(|it| {
                (it.number, &it.exchange, &it.content_type, &it.body)
            }))),
        );
        self.note("newest", inbox.newest_posted().await);
        self.note(
            "addresses",
            inbox.addresses(version.is_multiple_of(2)).await,
        );
        let among = inbox
            .posted_among(vec![version, version - 1], 100)
            .await
            .unwrap();
        self.note(
            "among",
            Ok(Vec::from_iter(among.iter().map(|it| it.number))),
        );
        if self.chance.one_in(4) {
            let letters = Vec::from_iter(
                letters
                    .into_iter()
                    .map(|(id, _, message)| to_both(id, message)),
            );
            let routed = Vec::from_iter(posted[1..].iter().map(|it| {
                to_both(
                    HandoffId {
                        number: it.number,
                        origin: HandoffId::INBOX,
                    },
                    self.message(),
                )
            }));
            let kept = [Undelivered {
                posted: &posted[0],
                message: self.message(),
                reason: "unroutable".into(),
            }];
            for _ in 0..2 {
                dead_letters
                    .forward_dead_letters(1, &letters)
                    .await
                    .unwrap();
                inbox.forward_posted(&routed, &kept).await.unwrap();
            }
        }
    }
}

fn death() -> Death {
    Death {
        vhost: "/".into(),
        queue: "source".into(),
        target: Target::Queue("dead".into()),
        reason: Reason::Rejected,
        failures: 1,
        time: Timestamp(1),
    }
}

fn forward(move_id: u64, body: Contents) -> Forward {
    let properties = bytes::Bytes::copy_from_slice(message(move_id, 0).properties());
    let return_address = ReturnAddress {
        may_drop: false,
        move_id,
        source: SOURCE,
        properties: properties.clone(),
        failures: 0,
        expires_at: None,
        refused_by: None,
    };
    Forward {
        to: TARGET,
        return_address,
        properties,
        body,
    }
}
