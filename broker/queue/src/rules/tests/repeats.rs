//! What one owner's commits tell the next: which calls were carried out, and how far deliveries may have gone.

use super::*;
use crate::CallId;
use crate::rules::calls::MAX_AGE;

fn call(number: u64) -> CallId {
    CallId {
        caller: Default::default(),
        number,
    }
}

fn plain_queue() -> Driven {
    Driven::new(setup(QueueArguments::default(), false))
}

fn commit(queue: &mut Driven) {
    queue.begin_commit();
    queue.end_commit();
}

/// All that can be delivered with no further commit: each message's number, and whether it is flagged.
fn deliver(queue: &mut Driven) -> Vec<(u64, bool)> {
    let mut all = Vec::new();
    loop {
        while let Some((_, delivery)) = queue.rules.next_delivery() {
            all.push((number_in(&delivery.message), delivery.redelivered));
        }
        queue.begin_read(1 << 20, 1000);
        if !queue.end_read() {
            return all;
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_repeat_gets_the_first_answer_if_that_was_committed(
        answers in prop::collection::vec(
            prop::collection::vec(select(vec![Admission::Taken, Admission::Duplicate, Admission::Refused]), 1..5),
            1..8,
        ),
        committed: Index,
    ) {
        let mut queue = plain_queue();
        let committed = committed.index(answers.len() + 1);
        for (index, answer) in answers.iter().enumerate() {
            queue.rules.calls.record(call(index as u64 + 1), &Answer::Published(answer.clone()));
            if index < committed {
                commit(&mut queue);
            }
        }
        queue.crash();
        for (index, first) in answers.iter().enumerate() {
            let again = queue.rules.calls.published(call(index as u64 + 1), first.len());
            let again = again.map(|answer| matches!(answer, Answer::Published(all) if all == *first));
            prop_assert_eq!(again, (index < committed).then_some(true));
        }
    }

    #[test]
    fn all_that_was_delivered_is_flagged_and_at_most_a_window_more(prefetch in 1..150_u32, commits in 0..4) {
        let mut queue = plain_queue();
        for number in 0..1000 {
            queue.rules.publish(Sent::default().message(number, Timestamp(0)));
        }
        commit(&mut queue);
        queue.rules.subscribe(AttachmentId(1), subscription(prefetch));
        let mut delivered = deliver(&mut queue).len();
        for _ in 0..commits {
            commit(&mut queue);
            delivered += deliver(&mut queue).len();
        }
        prop_assert_eq!(delivered, if commits == 0 { 0 } else { prefetch as usize });

        queue.crash();
        queue.rules.subscribe(AttachmentId(2), subscription(1000));
        commit(&mut queue);
        let again = deliver(&mut queue);
        prop_assert_eq!(again.len(), 1000);
        let flagged = again.iter().filter(|(_, is_flagged)| *is_flagged).count();
        prop_assert!(again.iter().all(|(number, is_flagged)| *is_flagged == (*number < flagged as u64)));
        prop_assert!((delivered..=delivered + (4 * delivered).max(64)).contains(&flagged));
    }
}

#[test]
fn a_call_is_forgotten_once_its_answer_is_heard_or_its_caller_has_long_been_silent() {
    let answer = Answer::Published(vec![Admission::Taken]);
    let rules = &mut plain_queue().rules;
    rules.calls.record(call(1), &answer);
    rules.calls.record(call(2), &answer);
    rules.calls.forget_through(call(1));
    assert!(rules.calls.published(call(2), 1).is_some());
    rules.calls.forget_through(call(2));
    assert!(!rules.expects_repeats());

    rules.calls.record(call(3), &answer);
    (0..MAX_AGE).for_each(|_| rules.age_by_a_minute());
    assert!(rules.expects_repeats());
    rules.age_by_a_minute();
    assert!(!rules.expects_repeats());
}
