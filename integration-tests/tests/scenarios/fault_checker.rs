//! The checker of the fault runs, on histories that are damaged on purpose.

use std::time::Duration;

use postern_integration_tests::faults::history::{
    BackendCount, Connection, History, Inspection, Lifetime, MessageId, Outcome, Probe, Seen, Sent,
    Subscription,
};
use postern_integration_tests::faults::{Breach, check};

type Damage = fn(&mut History);

fn id(number: u64) -> MessageId {
    MessageId { flow: 1, number }
}

/// Message N is sent at second 10 N, and is seen a second later in a queue and then in a stream. A fault strikes
/// just after the last.
fn sound_history() -> History {
    let mut history = History {
        is_complete: true,
        ..History::default()
    };
    for number in 0..3 {
        let at = Duration::from_secs(10 * number);
        history.sent.insert(
            id(number),
            Sent {
                queues: &["q", "log"],
                at,
                outcome: Outcome::Confirmed(at),
            },
        );
        for (queue, offset) in [("q", None), ("log", Some(number))] {
            let at = at + Duration::from_secs(1);
            history.seen.push(Seen {
                id: id(number),
                queue,
                at,
                reader: 1,
                is_redelivered: Some(false),
                count: Some(1),
                is_requeued: false,
                offset,
                ack_answered_at: None,
                failed_ack: None,
            });
        }
    }
    history
        .faults
        .push(Duration::from_secs(22)..Duration::from_secs(25));
    history
}

fn repeat(history: &mut History, place: usize, second: u64, is_flagged: bool) {
    let (at, is_redelivered) = (Duration::from_secs(second), Some(is_flagged));
    history.seen.push(Seen {
        at,
        is_redelivered,
        reader: 2,
        ..history.seen[place].clone()
    });
}

fn swap_with_flags(history: &mut History, flag: Option<bool>) {
    history.seen.swap(0, 2);
    history.seen[2].is_redelivered = flag;
}

fn set_outcome(history: &mut History, number: u64, outcome: Outcome) {
    history.sent.get_mut(&id(number)).unwrap().outcome = outcome;
}

#[test]
fn the_checker_finds_each_breach_and_excuses_only_what_is_allowed() {
    let cases: [(Damage, &[Breach]); 30] = [
        (|_| {}, &[]),
        (|history| _ = history.seen.remove(2), &[Breach::Lost]),
        (
            |history| _ = history.sent.remove(&id(1)),
            &[Breach::Phantom; 2],
        ),
        (
            |history| set_outcome(history, 1, Outcome::RolledBack),
            &[Breach::Phantom; 2],
        ),
        (
            |history| {
                set_outcome(history, 2, Outcome::Unknown);
                history.seen.truncate(5)
            },
            &[Breach::Partial],
        ),
        (
            |history| {
                set_outcome(history, 2, Outcome::Unknown);
                history.seen.truncate(4)
            },
            &[],
        ),
        (|history| history.seen.swap(0, 2), &[Breach::Reordered]),
        (
            |history| history.seen[1].offset = Some(9),
            &[Breach::Reordered],
        ),
        (|history| repeat(history, 4, 26, true), &[]),
        (
            |history| repeat(history, 0, 5, true),
            &[Breach::RepeatedWithoutCause],
        ),
        (
            |history| repeat(history, 4, 26, false),
            &[Breach::RepeatedWithoutFlag],
        ),
        (
            |history| {
                history.seen[4].ack_answered_at = Some(Duration::from_secs(21));
                repeat(history, 4, 26, true)
            },
            &[Breach::AckUndone],
        ),
        (
            |history| {
                history.seen[4].ack_answered_at = Some(Duration::from_secs(21));
                repeat(history, 4, 26, true);
                history.seen[6].reader = 1;
            },
            &[Breach::AckUndone],
        ),
        (
            |history| {
                [26, 27]
                    .into_iter()
                    .for_each(|at| repeat(history, 4, at, true))
            },
            &[Breach::RepeatedWithoutCause],
        ),
        (
            |history| {
                [1, 5]
                    .into_iter()
                    .for_each(|place| repeat(history, place, 30, false))
            },
            &[Breach::Lost],
        ),
        (|history| swap_with_flags(history, Some(true)), &[]),
        (
            |history| swap_with_flags(history, None),
            &[Breach::Reordered],
        ),
        (
            |history| {
                history.read_last = &["q"];
                swap_with_flags(history, Some(true))
            },
            &[Breach::FlaggedUnseen, Breach::Reordered],
        ),
        (
            |history| {
                history.outages = history.faults.clone();
                history.failures = [21, 23]
                    .map(|second| (Duration::from_secs(second), "a client"))
                    .into();
            },
            &[Breach::Dropped],
        ),
        (
            |history| {
                history.seen.insert(
                    0,
                    Seen {
                        offset: Some(0),
                        ..history.seen[5].clone()
                    },
                )
            },
            &[Breach::Forked],
        ),
        (
            |history| {
                history.probes.push(Probe {
                    change: "BIND".into(),
                    was_visible: false,
                })
            },
            &[Breach::Invisible],
        ),
        (
            |history| {
                history.is_complete = false;
                history.seen.remove(2);
            },
            &[],
        ),
        (
            |history| {
                history.shared.insert("q");
                history.seen.swap(0, 2)
            },
            &[],
        ),
        (
            |history| {
                history.shared.insert("q");
                repeat(history, 4, 26, false)
            },
            &[Breach::RepeatedWithoutFlag],
        ),
        (
            |history| {
                history.shared.insert("q");
                history.seen[4].is_redelivered = Some(true);
                repeat(history, 4, 26, false)
            },
            &[],
        ),
        (
            |history| {
                history.inspections.push(Inspection {
                    id: id(1),
                    bytes: 9,
                    was_whole: false,
                })
            },
            &[Breach::Damaged],
        ),
        (
            |history| history.unserved.push("a client"),
            &[Breach::Unserved],
        ),
        (|history| count_backends(history, 18, 3), &[]),
        (
            |history| count_backends(history, 19, 3),
            &[Breach::TooManyBackends],
        ),
        (|history| count_backends(history, 19, 4), &[]),
    ];
    assert_verdicts(sound_history, &cases);
}

/// The last message comes again to a second reader, after the fault. Both readers stay connected.
fn history_of_a_repeat() -> History {
    let mut history = sound_history();
    history.length = second(40);
    for node in [1, 2] {
        history.connections.insert(
            node as u64,
            Connection {
                node,
                closed_at: None,
            },
        );
    }
    repeat(&mut history, 4, 26, true);
    history
}

fn close(history: &mut History, reader: u64, at: u64) {
    history.connections.get_mut(&reader).unwrap().closed_at = Some(second(at));
}

fn flag_the_first_alone(history: &mut History) {
    close(history, 1, 23);
    history.seen[4].is_redelivered = Some(true);
    history.seen[6].is_redelivered = Some(false);
}

fn lose_exclusive_place(history: &mut History, severed_node: usize) {
    history.single_active.insert("q");
    history.subscriptions[0].node = 1;
    history.subscriptions[0].cancelled_at = Some(second(30));
    history.severed.push((severed_node, second(10)..second(35)));
}

fn requeue(history: &mut History, next_count: u32) {
    history.seen[4].is_requeued = true;
    history.seen[6].count = Some(next_count);
}

fn serve_a_second_consumer(history: &mut History) {
    history.single_active.insert("q");
    history.seen.remove(4);
}

fn hold(history: &mut History, most_held: usize) {
    close(history, 1, 23);
    history.subscriptions.push(Subscription {
        prefetch: 5,
        most_held,
        ..Subscription::default()
    });
}

#[test]
fn the_checker_finds_what_a_consumer_on_a_surviving_node_has_lost() {
    let cases: [(Damage, &[Breach]); 15] = [
        (|_| {}, &[Breach::RepeatedWhileHeld]),
        (flag_the_first_alone, &[Breach::RepeatedWithoutFlag]),
        (
            |history| {
                flag_the_first_alone(history);
                history.false_deaths.push(second(22)..second(27))
            },
            &[],
        ),
        (|history| close(history, 1, 23), &[]),
        (
            |history| close(history, 1, 35),
            &[Breach::RepeatedWhileHeld],
        ),
        (
            |history| history.severed.push((1, second(22)..second(25))),
            &[],
        ),
        (
            |history| history.severed.push((3, second(22)..second(25))),
            &[Breach::RepeatedWhileHeld],
        ),
        (|history| requeue(history, 2), &[]),
        (|history| requeue(history, 1), &[Breach::Miscounted]),
        (|history| requeue(history, 3), &[Breach::Miscounted]),
        (serve_a_second_consumer, &[Breach::Usurped]),
        (
            |history| {
                serve_a_second_consumer(history);
                close(history, 1, 23)
            },
            &[],
        ),
        (|history| hold(history, 5), &[]),
        (|history| hold(history, 6), &[Breach::Overfilled]),
        (
            |history| {
                history.seen[6] = Seen {
                    offset: Some(3),
                    ..history.seen[5].clone()
                }
            },
            &[Breach::StoredTwice],
        ),
    ];
    assert_verdicts(history_of_a_repeat, &cases);
}

/// Messages 0 and 4 have one key. Each is worked on and acked as soon as it is seen, and a schedule ticks three times.
fn history_of_ordered_work() -> History {
    let mut history = sound_history();
    history.seen.retain(|seen| seen.queue == "q");
    history.seen[2].id = id(4);
    let last = history.sent.remove(&id(2)).unwrap();
    history.sent.insert(id(4), last);
    for sent in history.sent.values_mut() {
        sent.queues = &["q"];
    }
    history.ordered_by_key = &["q"];
    history.acks_sent = history.seen.iter().map(|seen| (seen.id, seen.at)).collect();
    history.worked_once.insert("q", [0, 1, 4].map(id).into());
    history.ticks = [1000, 2000, 3000].map(|at| (at, at.to_string())).into();
    history
}

fn work_of(history: &mut History) -> &mut Vec<MessageId> {
    history.worked_once.get_mut("q").unwrap()
}

#[test]
fn the_checker_finds_a_shared_key_and_work_or_a_tick_that_is_repeated_or_missing() {
    let cases: [(Damage, &[Breach]); 7] = [
        (|_| {}, &[]),
        (
            |history| _ = history.acks_sent.insert(id(0), second(30)),
            &[Breach::KeyShared],
        ),
        (
            |history| _ = history.acks_sent.insert(id(1), second(30)),
            &[],
        ),
        (|history| work_of(history).push(id(1)), &[Breach::DoneTwice]),
        (|history| _ = work_of(history).pop(), &[Breach::Lost]),
        (
            |history| _ = history.ticks.insert((2000, "another".into())),
            &[Breach::DoneTwice],
        ),
        (
            |history| history.ticks.retain(|(at, _)| *at != 2000),
            &[Breach::Lost],
        ),
    ];
    assert_verdicts(history_of_ordered_work, &cases);
}

fn count_backends(history: &mut History, backends: usize, nodes: usize) {
    history.backend_counts.push(BackendCount {
        at: Duration::ZERO,
        backends,
        nodes,
    });
}

#[track_caller]
fn assert_verdicts(sound: fn() -> History, cases: &[(Damage, &[Breach])]) {
    for (index, (damage, expected)) in cases.iter().enumerate() {
        let mut history = sound();
        damage(&mut history);
        let found = Vec::from_iter(check(&history).iter().map(|finding| finding.breach));
        assert_eq!(found, *expected, "case {index}");
    }
}

fn second(number: u64) -> Duration {
    Duration::from_secs(number)
}

/// A node's fault lasts from second 10 and is mended at 30. A queue takes a message every ten seconds up to 90,
/// and its consumer is served to the end.
fn history_of_a_consumer() -> History {
    let mut history = History {
        length: second(95),
        mended_at: second(30),
        ..History::default()
    };
    history.faults.push(second(10)..second(35));
    for number in 1..10 {
        let at = second(10 * number);
        history.sent.insert(
            id(number),
            Sent {
                queues: &["q"],
                at,
                outcome: Outcome::Confirmed(at),
            },
        );
    }
    let last_served = Some(second(90));
    history.subscriptions.push(Subscription {
        queue: "q",
        last_served,
        ..Subscription::default()
    });
    history
}

fn serve_last_at(history: &mut History, at: u64) {
    history.subscriptions[0].last_served = Some(second(at));
}

fn cancel(history: &mut History, lifetime: Lifetime, at: u64) {
    history.lifetimes.insert("q", lifetime);
    serve_last_at(history, 5);
    history.subscriptions[0].cancelled_at = Some(second(at));
}

fn delete_silently(history: &mut History, lifetime: Lifetime) {
    history.lifetimes.insert("q", lifetime);
    serve_last_at(history, 5);
    history
        .sent
        .values_mut()
        .for_each(|sent| sent.outcome = Outcome::Unrouted(sent.at));
}

#[test]
fn the_checker_finds_a_starved_consumer() {
    let cases: [(Damage, &[Breach]); 8] = [
        (|_| {}, &[]),
        (|history| serve_last_at(history, 5), &[Breach::Starved]),
        (|history| serve_last_at(history, 40), &[Breach::Starved]),
        (
            |history| history.subscriptions[0].last_served = None,
            &[Breach::Starved],
        ),
        // Others may have had their turns.
        (|history| serve_last_at(history, 75), &[]),
        (
            |history| {
                serve_last_at(history, 5);
                history.subscriptions[0].until = Some(second(40));
            },
            &[],
        ),
        (
            |history| {
                serve_last_at(history, 5);
                history.mended_at = second(80);
            },
            &[],
        ),
        (
            |history| {
                serve_last_at(history, 5);
                history
                    .sent
                    .values_mut()
                    .for_each(|sent| sent.outcome = Outcome::Unknown);
            },
            &[],
        ),
    ];
    assert_verdicts(history_of_a_consumer, &cases);
}

#[test]
fn the_checker_finds_a_queue_deleted_in_use() {
    use Lifetime::{AutoDelete, Exclusive};
    const DELETED: &[Breach] = &[Breach::DeletedInUse];
    let cases: [(Damage, &[Breach]); 15] = [
        (|history| lose_exclusive_place(history, 1), &[]),
        (|history| lose_exclusive_place(history, 2), DELETED),
        (
            |history| history.subscriptions[0].cancelled_at = Some(second(30)),
            DELETED,
        ),
        (|history| cancel(history, AutoDelete, 20), DELETED),
        (|history| cancel(history, AutoDelete, 40), DELETED),
        // The consumer may have been lost with its node for 15 s.
        (|history| cancel(history, AutoDelete, 30), &[]),
        (
            |history| {
                cancel(history, AutoDelete, 30);
                history.outages = history.faults.clone();
            },
            DELETED,
        ),
        (
            |history| {
                cancel(history, AutoDelete, 20);
                history.subscriptions[0].last_served = None;
            },
            &[],
        ),
        (|history| cancel(history, Exclusive, 20), &[]),
        (
            |history| {
                cancel(history, Exclusive, 30);
                history.subscriptions[0].open_after_cancel = second(3);
            },
            DELETED,
        ),
        (|history| delete_silently(history, AutoDelete), DELETED),
        (|history| delete_silently(history, Exclusive), DELETED),
        (
            |history| {
                delete_silently(history, Exclusive);
                history.subscriptions[0].until = Some(second(31));
            },
            &[],
        ),
        // Messages go with their queue, but not while it lasts.
        (
            |history| {
                cancel(history, Exclusive, 20);
                history.is_complete = true;
            },
            &[],
        ),
        (
            |history| {
                history.lifetimes.insert("q", Exclusive);
                history.is_complete = true;
            },
            &[Breach::Lost; 9],
        ),
    ];
    assert_verdicts(history_of_a_consumer, &cases);
}
