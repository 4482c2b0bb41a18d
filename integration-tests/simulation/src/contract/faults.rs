//! What a store does while its database is in trouble.

use std::time::Duration;

use postern_catalog::{CatalogCopy, Id};
use postern_store::{Fence, Store, StoreError};
use tokio::time::{sleep, timeout};

use super::rows::{QUEUES, found, insertion, message, queue};
use super::servers::Servers;
use postern_queue::{FanOut, HandoffId};
use postern_store::{Progress, QueueWrite};
use std::sync::Arc;

/// A commit that does not have to wait is usually done by then. A slower one makes a test weaker, and never fails it.
pub const MOMENT: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(60);

async fn eventually<T>(attempt: impl AsyncFn() -> Option<T>) -> T {
    let trying = async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    };
    timeout(PATIENCE, trying).await.expect("it never happened")
}

/// Returns its fence, and how many messages its state counts.
async fn acquire(store: &Store) -> (Fence, u64) {
    let (fence, state) =
        eventually(async || store.queues.commits.acquire(QUEUES[0], Id(1)).await.ok()).await;
    (fence, state.messages)
}

async fn rows(store: &Store) -> usize {
    let read = async || {
        store
            .queues
            .messages
            .summary_page(QUEUES[0], 0..1000, 1000)
            .await
            .ok()
    };
    eventually(read).await.len()
}

/// Node 1 owns the first queue, and has committed one message.
async fn owner(servers: &impl Servers) -> (Store, Fence) {
    let (store, copy) = servers.open(1).await;
    found(&*copy).await;
    let (fence, _) = acquire(&store).await;
    store
        .queues
        .commits
        .commit_alone(insertion(fence, 0))
        .await
        .unwrap();
    (store, fence)
}

pub async fn a_commit_waits_for_a_lock_and_for_the_standby(servers: impl Servers) {
    let (store, fence) = owner(&servers).await;
    let mut commit = None;
    let mut begin = async |seq| {
        let waiting = commit.insert(store.queues.commits.commit_alone(insertion(fence, seq)));
        assert!(timeout(MOMENT, waiting).await.is_err());
    };
    servers.lock_tables(begin(1)).await;
    commit.take().unwrap().await.unwrap();

    let stalled = async {
        let waiting = commit.insert(store.queues.commits.commit_alone(insertion(fence, 2)));
        assert!(timeout(MOMENT, waiting).await.is_err());
        assert_eq!(rows(&store).await, 2);
    };
    servers.stall_standby(stalled).await;
    commit.unwrap().await.unwrap();
    assert_eq!(rows(&store).await, 3);
}

pub async fn a_takeover_ends_the_commit_that_blocks_it_and_finds_what_that_wrote(
    servers: impl Servers,
) {
    let (old, fence) = owner(&servers).await;
    let (new, _) = servers.open(2).await;
    let mut takeover = Box::pin(acquire(&new));
    let stalled = async {
        let mut commit = old.queues.commits.commit_alone(insertion(fence, 1));
        assert!(timeout(5 * MOMENT, &mut commit).await.is_err());
        tokio::select! {
            _ = &mut takeover => panic!("a takeover must wait for the standby too"),
            outcome = commit => assert!(outcome.unwrap_err().may_pass()),
        }
    };
    servers.stall_standby(stalled).await;
    assert_eq!(takeover.await.1, 2);
    let late = old.queues.commits.commit_alone(insertion(fence, 2)).await;
    assert!(matches!(late, Err(StoreError::NotOwner)), "{late:?}");
    assert_eq!(rows(&new).await, 2);
}

pub async fn a_commit_whose_answer_is_lost_may_have_happened(servers: impl Servers) {
    let (store, fence) = owner(&servers).await;
    let (other, _) = servers.open(2).await;
    // A session that has been idle is tried first, and it would be that answer which is lost.
    let mut lost = None;
    for seq in (1..).step_by(2).take(50) {
        store
            .queues
            .commits
            .commit_alone(insertion(fence, seq))
            .await
            .unwrap();
        let mut commit = None;
        let losing = async {
            commit = Some(store.queues.commits.commit_alone(insertion(fence, seq + 1)));
            sleep(MOMENT).await;
        };
        servers.lose_answers(losing).await;
        if let Err(error) = commit.unwrap().await {
            lost = Some((seq + 1, error));
            break;
        }
    }
    let (seq, error) = lost.expect("no answer was lost");
    assert!(error.may_pass(), "{error}");
    eventually(async || (rows(&other).await as u64 == seq + 1).then_some(())).await;
    assert_eq!(acquire(&other).await.1, seq + 1);
}

pub async fn a_cancelled_wait_leaves_rows_that_a_failover_loses(servers: impl Servers) {
    let (store, fence) = owner(&servers).await;
    let stalled = async {
        let mut commit = store.queues.commits.commit_alone(insertion(fence, 1));
        let outcome = loop {
            match timeout(MOMENT, &mut commit).await {
                Ok(outcome) => break outcome,
                Err(_) => servers.cancel_waits(),
            }
        };
        assert!(matches!(outcome, Err(StoreError::Warned(_))), "{outcome:?}");
        assert_eq!(rows(&store).await, 2);
        servers.fail_over();
    };
    servers.stall_standby(stalled).await;
    assert_eq!(rows(&store).await, 1);
    let late = store.queues.commits.commit_alone(insertion(fence, 2)).await;
    assert!(matches!(late, Err(StoreError::NotOwner)), "{late:?}");
    assert_eq!(acquire(&store).await.1, 1);
}

pub async fn a_switchover_leaves_readers_on_the_old_host_until_they_look_again(
    servers: impl Servers,
) {
    let (old, old_fence) = owner(&servers).await;
    let (reader, readers_copy) = servers.open(2).await;
    assert_eq!(rows(&reader).await, 1);
    servers.switch_over();

    let (new, _) = servers.open(3).await;
    let (fence, _) = acquire(&new).await;
    new.queues
        .commits
        .commit_alone(insertion(fence, 1))
        .await
        .unwrap();
    assert_eq!(rows(&reader).await, 1);
    assert!(
        old.queues
            .commits
            .commit_alone(insertion(old_fence, 1))
            .await
            .is_err()
    );
    readers_copy.find_primary().await.unwrap();
    assert_eq!(rows(&reader).await, 2);
}

pub async fn a_commit_that_overlaps_another_succeeds_only_if_that_does(servers: impl Servers) {
    let (store, copy) = servers.open(1).await;
    found(&*copy).await;
    let commits = store.queues.commits;
    let (fence, _) = commits.acquire(QUEUES[0], Id(5)).await.unwrap();
    commits.commit_alone(insertion(fence, 0)).await.unwrap();
    // The second time, the first commit repeats a version.
    for (first_seq, second_seq, succeeds) in [(1, 2, true), (1, 3, false)] {
        let mut first = insertion(fence, first_seq);
        Arc::make_mut(&mut first.changes).inserts[0].message = message(0, 40_000);
        let Ok(Progress::Begun(overlap, first)) = commits.commit(first).await else {
            panic!("a large commit may be overlapped");
        };
        let second = commits.commit_alone(QueueWrite {
            after: Some(overlap.after),
            ..insertion(fence, second_seq)
        });
        assert_eq!([first.await.is_ok(), second.await.is_ok()], [succeeds; 2]);
    }
    assert_eq!(
        commits.acquire(QUEUES[0], Id(5)).await.unwrap().1.version,
        3
    );
}

pub async fn of_two_nodes_only_the_first_leaves_a_fan_outs_rows(servers: impl Servers) {
    let (first, copy) = servers.open(1).await;
    found(&*copy).await;
    let (second, _) = servers.open(2).await;
    let fan_out = FanOut {
        caller: Default::default(),
        first: HandoffId {
            number: 7,
            origin: 9,
        },
        messages: vec![message(0, 10)],
        queues: QUEUES.into(),
    };
    let mut left = Vec::new();
    for (store, id) in [first, second].into_iter().zip(QUEUES) {
        let (fence, _) = store.queues.commits.acquire(id, Id(5)).await.unwrap();
        let mut write = QueueWrite {
            queue: queue(id),
            ..insertion(fence, 0)
        };
        let changes = Arc::make_mut(&mut write.changes);
        changes.taken.push(fan_out.first);
        changes.fan_outs.push(fan_out.clone());
        store.queues.commits.commit_alone(write).await.unwrap();
        left.push(
            store
                .queues
                .handoffs
                .queues_with_due_handoffs(&[])
                .await
                .unwrap(),
        );
    }
    assert_eq!(left, [vec![QUEUES[1]], vec![]]);
}
