//! However many large messages leave at once, no commit takes on more than a few.

use super::*;

const COUNT: usize = 100;
const BODY_BYTES: usize = 512 << 10;

fn filled(arguments: QueueArguments) -> Driven {
    let mut queue = Driven::new(setup(arguments, true));
    let draft = Draft {
        routing_key: "0",
        body: &[0; BODY_BYTES],
        ..Draft::default()
    };
    let message = Message::new(MessageId::from_random(0), Timestamp(0), draft);
    for _ in 0..COUNT {
        queue.rules.publish(message.clone());
    }
    queue.begin_commit();
    queue.end_commit();
    queue
}

/// Returns the most rows that one commit deleted. Commits are slow: several reads end during each.
fn empty(mut queue: Driven, step: impl Fn(&mut Rules)) -> usize {
    let mut most = 0;
    for _ in 0..COUNT {
        for _ in 0..10 {
            queue.begin_read(1 << 20, COUNT);
            step(&mut queue.rules);
            queue.end_read();
        }
        most = most.max(queue.rules.batch.changes.deletes.len());
        queue.begin_commit();
        queue.end_commit();
    }
    assert!(queue.tables.rows.is_empty());
    most
}

fn expiring() -> Driven {
    let mut queue = filled(QueueArguments {
        message_ttl: Some(millis(1)),
        ..QueueArguments::default()
    });
    queue.crash();
    queue.rules.now = Timestamp(1_000_000);
    queue
}

#[test]
fn a_mass_expiry_is_dead_lettered_a_few_megabytes_at_a_time() {
    assert_eq!(empty(expiring(), |_| {}), 8);
}

#[test]
fn after_failed_commits_a_batch_is_one_message() {
    let mut queue = expiring();
    queue.rules.setup.batch_limit.shrink();
    assert_eq!(empty(queue, |_| {}), 1);
}

#[test]
fn a_purge_counts_the_pages_that_it_frees() {
    let mut queue = filled(QueueArguments::default());
    queue.crash();
    assert!(empty(queue, |rules| _ = rules.purge()) <= 70);
}

#[test]
fn what_a_lost_consumer_held_is_postponed_a_few_megabytes_at_a_time() {
    let mut queue = filled(QueueArguments {
        shortest_retry: Some(millis(200)),
        ..QueueArguments::default()
    });
    queue.rules.subscribe(AttachmentId(1), subscription(1000));
    queue.begin_commit();
    queue.end_commit();
    let deliveries = std::iter::from_fn(|| queue.rules.next_delivery());
    assert_eq!(deliveries.count(), COUNT);
    let detach = |rules: &mut Rules| _ = rules.detach(AttachmentId(1), Parting::ClientLeft);
    assert_eq!(empty(queue, detach), 8);
}
