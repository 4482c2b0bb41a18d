//! Fault runs, and proof that their checker can fail.

use std::time::Duration;

use postern_integration_tests::faults::history::{History, MessageId, Outcome, Probe, Seen, Sent};
use postern_integration_tests::faults::{self, Breach, check};

#[test]
fn one_round_of_every_fault_breaks_no_promise() {
    faults::assert_sound(&faults::run(7, Duration::ZERO));
}

#[test]
#[ignore = "takes FAULT_MINUTES (60); run integration-tests/run a_long_run -- --ignored --nocapture"]
fn a_long_run_breaks_no_promise() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let length = Duration::from_secs(60 * number("FAULT_MINUTES").unwrap_or(60));
    faults::assert_sound(&faults::run(number("FAULT_SEED").unwrap_or_else(rand::random), length));
}

fn id(number: u64) -> MessageId {
    MessageId { flow: 1, number }
}

/// Message N is sent at second 10 N, and is seen a second later in a queue and then in a stream. A fault strikes
/// just after the last.
fn sound_history() -> History {
    let mut history = History::default();
    for number in 0..3 {
        let at = Duration::from_secs(10 * number);
        history.sent.insert(id(number), Sent { queues: &["q", "log"], at, outcome: Outcome::Confirmed(at) });
        for (queue, offset) in [("q", None), ("log", Some(number))] {
            let at = at + Duration::from_secs(1);
            history.seen.push(Seen {
                id: id(number),
                queue,
                at,
                reader: 1,
                is_redelivered: Some(false),
                offset,
                ack_answered_at: None,
            });
        }
    }
    history.faults.push(Duration::from_secs(22)..Duration::from_secs(25));
    history
}

fn repeat(history: &mut History, place: usize, second: u64, is_flagged: bool) {
    let (at, is_redelivered) = (Duration::from_secs(second), Some(is_flagged));
    history.seen.push(Seen { at, is_redelivered, reader: 2, ..history.seen[place].clone() });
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
    type Damage = fn(&mut History);
    let cases: [(Damage, &[Breach]); 21] = [
        (|_| {}, &[]),
        (|history| _ = history.seen.remove(2), &[Breach::Lost]),
        (|history| _ = history.sent.remove(&id(1)), &[Breach::Phantom; 2]),
        (|history| set_outcome(history, 1, Outcome::RolledBack), &[Breach::Phantom; 2]),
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
        (|history| history.seen[1].offset = Some(9), &[Breach::Reordered]),
        (|history| repeat(history, 4, 26, true), &[]),
        (|history| repeat(history, 0, 5, true), &[Breach::RepeatedWithoutCause]),
        (|history| repeat(history, 4, 26, false), &[Breach::RepeatedWithoutFlag]),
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
            |history| [26, 27].into_iter().for_each(|at| repeat(history, 4, at, true)),
            &[Breach::RepeatedWithoutCause],
        ),
        (|history| [1, 5].into_iter().for_each(|place| repeat(history, place, 30, false)), &[Breach::Lost]),
        (|history| swap_with_flags(history, Some(true)), &[]),
        (|history| swap_with_flags(history, None), &[Breach::Reordered]),
        (
            |history| {
                history.read_last = &["q"];
                swap_with_flags(history, Some(true))
            },
            &[Breach::Reordered],
        ),
        (
            |history| {
                history.outages = history.faults.clone();
                history.failures = [21, 23].map(|second| (Duration::from_secs(second), "a client")).into();
            },
            &[Breach::Dropped],
        ),
        (
            |history| history.seen.insert(0, Seen { offset: Some(0), ..history.seen[5].clone() }),
            &[Breach::Forked],
        ),
        (
            |history| history.probes.push(Probe { change: "BIND".into(), was_visible: false }),
            &[Breach::Invisible],
        ),
    ];
    for (index, (damage, expected)) in cases.into_iter().enumerate() {
        let mut history = sound_history();
        damage(&mut history);
        assert_eq!(
            Vec::from_iter(check(&history).iter().map(|finding| finding.breach)),
            expected,
            "case {index}"
        );
    }
}
