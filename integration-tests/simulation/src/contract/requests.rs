//! Acks from SQL, cancellations and ticks.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use postern_catalog::Id;
use postern_protocol::{Draft, Handling, Message, MessageId, Timestamp};
use postern_queue::{Changes, Contents, Delayed, Location};
use postern_store::{Fence, QueueWrite, ReceiptLifetime, Store, Tick};
use tokio::time::timeout;

use super::faults::MOMENT;
use super::rows::{QUEUES, found, insertion, message};
use super::servers::Servers;

/// With the first queue's message 0 stored.
async fn prepared(servers: &impl Servers) -> (Store, Fence) {
    let (store, copy) = servers.open(1).await;
    found(&*copy).await;
    let (fence, _) = store
        .queues
        .commits
        .acquire(QUEUES[0], Id(5))
        .await
        .unwrap();
    store
        .queues
        .commits
        .commit_alone(insertion(fence, 0))
        .await
        .unwrap();
    (store, fence)
}

async fn commit(store: &Store, fence: Fence, number: u64, changes: Changes) {
    let write = QueueWrite {
        changes: Arc::new(changes),
        ..insertion(fence, number)
    };
    store.queues.commits.commit_alone(write).await.unwrap();
}

fn first_receipt(store: &Store) -> String {
    let key = store.receipts.receipt_key();
    key.sign((QUEUES[0].0, "10"), 0, &message(0, 10), Timestamp(5))
        .to_string()
}

fn delayed_message(time: u64) -> Message {
    let handling = Handling {
        delay: Duration::from_secs(1),
        ..Handling::default()
    };
    let draft = Draft {
        exchange: "e",
        handling,
        ..Draft::default()
    };
    Message::new(MessageId::from_random(time.into()), Timestamp(time), draft)
}

fn delay(message: &Message) -> Delayed<Contents> {
    Delayed {
        key: (message.due_at(), 0),
        failures: 0,
        expires_at: None,
        contents: Contents::AtHand(message.clone()),
    }
}

pub async fn an_ack_counts_once_and_finds_its_message_wherever_it_is(servers: impl Servers) {
    let (store, fence) = prepared(&servers).await;
    let receipt = first_receipt(&store);
    assert_eq!(
        [servers.ack(&receipt).await, servers.ack(&receipt).await],
        [true, false]
    );
    let ids = [0, 1].map(|number| message(number, 10).id());
    let used = store.receipts.used_among(ids.into()).await.unwrap();
    assert_eq!(Vec::from_iter(used), [(QUEUES[0], ids[0], 0)]);
    let places = async |after| {
        let acks = store
            .receipts
            .pending_acks(after)
            .await
            .unwrap()
            .into_iter();
        Vec::from_iter(
            acks.map(|ack| Vec::from_iter(ack.copies.into_iter().map(|(location, _)| location))),
        )
    };
    assert_eq!(places(0).await, [[Location::Queued(0)]; 2]);

    let key = (Timestamp(9), 0);
    let retry = Delayed {
        key,
        failures: 1,
        expires_at: None,
        contents: Contents::AtHand(message(0, 10)),
    };
    commit(
        &store,
        fence,
        1,
        Changes {
            deletes: vec![0],
            delayed: vec![retry],
            ..Changes::default()
        },
    )
    .await;
    assert_eq!(places(1).await, [[Location::Delayed(key)]]);

    let mut woken = Changes {
        woken: vec![key],
        ..Arc::unwrap_or_clone(insertion(fence, 0).changes)
    };
    (woken.inserts[0].seq, woken.inserts[0].failures) = (7, 1);
    commit(&store, fence, 2, woken).await;
    assert_eq!(places(1).await, [[Location::Queued(7)]]);

    commit(
        &store,
        fence,
        3,
        Changes {
            deletes: vec![7],
            ..Changes::default()
        },
    )
    .await;
    store
        .receipts
        .finish_acks(vec![1], ReceiptLifetime(Duration::from_secs(60)))
        .await
        .unwrap();
    assert_eq!(places(0).await, [[]]);
}

pub async fn a_cancellation_stays_until_its_message_has_gone(servers: impl Servers) {
    let (store, fence) = prepared(&servers).await;
    let [past, future] = [1, 1 << 60].map(delayed_message);
    commit(
        &store,
        fence,
        1,
        Changes {
            delayed: vec![delay(&past), delay(&future)],
            ..Changes::default()
        },
    )
    .await;
    let (cancellations, id, key) = (&store.cancellations, future.id(), delay(&future).key);
    assert_eq!(
        cancellations.address_of_delayed(id).await.unwrap(),
        Some(("/".into(), "e".into()))
    );
    for (id, is_cancelled) in [
        (past.id(), false),
        (id, true),
        (id, false),
        (message(0, 10).id(), false),
    ] {
        assert_eq!(cancellations.cancel(id).await.unwrap(), is_cancelled);
    }
    let (due, cancelled) = store
        .queues
        .messages
        .due(QUEUES[0], Default::default(), key.0, 1 << 20)
        .await
        .unwrap();
    assert_eq!((due.len(), cancelled), (2, vec![key]));

    cancellations.forget_cancellations(vec![id]).await.unwrap();
    assert_eq!(
        cancellations.cancelled(None).await.unwrap(),
        [(id, Some((QUEUES[0], key)))]
    );
    assert_eq!(cancellations.cancelled(Some(id)).await.unwrap(), []);
    commit(
        &store,
        fence,
        2,
        Changes {
            woken: vec![key],
            ..Changes::default()
        },
    )
    .await;
    assert_eq!(cancellations.cancelled(None).await.unwrap(), [(id, None)]);
    cancellations.forget_cancellations(vec![id]).await.unwrap();
    assert_eq!(cancellations.cancelled(None).await.unwrap(), []);
}

pub async fn a_tick_is_published_once_and_never_after_a_later_one(servers: impl Servers) {
    let (store, _) = prepared(&servers).await;
    // Any record of the catalog stands for the schedule.
    let (known, unknown) = (Id(2), Id(99));
    for (number, time) in (1..).zip([10, 10, 30, 20]) {
        let tick = |schedule| Tick {
            schedule,
            time: Timestamp(time),
            vhost: "/".into(),
            message: message(number, 1),
        };
        assert_eq!(
            store
                .schedules
                .publish_ticks(vec![tick(unknown), tick(known)])
                .await
                .unwrap(),
            [known]
        );
    }
    let posted = store.inbox.posted(1 << 20).await.unwrap().into_iter();
    let posted = posted
        .map(|posted| Message::from_stored(&posted.properties.unwrap(), &posted.body).unwrap());
    assert_eq!(Vec::from_iter(posted), [message(1, 1), message(3, 1)]);
    store.schedules.forget_deleted_schedules().await.unwrap();
    let runs = store
        .schedules
        .last_runs(vec![known, unknown])
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(runs.values().map(|run| (run.tick, run.message_id))),
        [(Timestamp(30), message(3, 1).id())]
    );
}

pub async fn acks_cancellations_and_ticks_are_read_only_once_the_standby_has_them(
    servers: impl Servers,
) {
    let (store, fence) = prepared(&servers).await;
    let (schedule, waiting) = (Id(2), delayed_message(1 << 60));
    let changes = Changes {
        delayed: vec![delay(&waiting)],
        ..Changes::default()
    };
    commit(&store, fence, 1, changes).await;
    let reads = || {
        [
            store
                .receipts
                .pending_acks(0)
                .map(|it| it.unwrap().len())
                .boxed(),
            store
                .receipts
                .used_among(vec![message(0, 10).id()])
                .map(|it| it.unwrap().len())
                .boxed(),
            store
                .cancellations
                .cancelled(None)
                .map(|it| it.unwrap().len())
                .boxed(),
            store
                .schedules
                .durable_ticks(vec![schedule])
                .map(|it| it.unwrap().len())
                .boxed(),
        ]
    };
    servers
        .stall_standby(async { assert_eq!(join_all(reads()).await, [0; 4]) })
        .await;

    assert!(servers.ack(&first_receipt(&store)).await);
    assert!(store.cancellations.cancel(waiting.id()).await.unwrap());
    let tick = Tick {
        schedule,
        time: Timestamp(10),
        vhost: "/".into(),
        message: message(1, 1),
    };
    store.schedules.publish_ticks(vec![tick]).await.unwrap();
    for mut read in reads() {
        servers
            .stall_standby(async { assert!(timeout(MOMENT, &mut read).await.is_err()) })
            .await;
        assert_eq!(read.await, 1);
    }
}
