//! Which deduplication keys stay in memory.

use super::*;

#[test]
fn a_written_key_is_kept_until_its_commit_and_one_that_was_looked_up_until_it_is_not_awaited() {
    let [written, looked_up] = [1, 2].map(|key| DeduplicationKey::new(&[key], true).digest);
    let mut queue = Driven::new(setup(QueueArguments::default(), false));
    let rules = &mut queue.rules;
    rules.with(|_, cx| cx.keys.remember(written, cx.setup, cx.now, cx.batch));
    rules.learn_keys(vec![(looked_up, Timestamp::default())]);
    queue.begin_commit();
    queue.rules.forget_written_keys();
    assert!(queue.rules.knows_key(written));
    queue.end_commit();
    queue.rules.forget_written_keys();
    assert!(!queue.rules.knows_key(written) && queue.rules.knows_key(looked_up));
    queue.rules.forget_keys();
    assert_eq!(queue.rules.keys.capacity(), 0);
}
