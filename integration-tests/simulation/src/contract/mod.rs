//! What a node may expect of its store. Each test runs on the model and on a real PostgreSQL, so the two cannot drift.

mod faults;
mod requests;
mod rows;
mod servers;
mod statements;

use servers::{Model, Real, Servers};
use tokio::runtime::Builder;

use crate::process::strict_tasks;

fn on<S: Servers, T>(test: impl AsyncFnOnce(S) -> T) -> T {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    strict_tasks().block_on(&runtime, async { test(S::start()).await })
}

#[test]
fn every_statement_gives_the_same_answers() {
    let real = on::<Real, _>(statements::transcript);
    let model = on::<Model, _>(statements::transcript);
    for (step, (real, model)) in real.iter().zip(&model).enumerate() {
        assert_eq!(
            real, model,
            "line {step}: PostgreSQL on the left, and the model on the right"
        );
    }
    assert_eq!(real.len(), model.len());
}

macro_rules! on_both {
    ($file:ident: $($name:ident,)*) => {$(
        #[test]
        fn $name() {
            on::<Model, _>($file::$name);
            on::<Real, _>($file::$name);
        }
    )*};
}

on_both! {
    faults:
    a_commit_waits_for_a_lock_and_for_the_standby,
    a_takeover_ends_the_commit_that_blocks_it_and_finds_what_that_wrote,
    a_commit_whose_answer_is_lost_may_have_happened,
    a_commit_that_overlaps_another_succeeds_only_if_that_does,
    of_two_nodes_only_the_first_leaves_a_fan_outs_rows,
    a_cancelled_wait_leaves_rows_that_a_failover_loses,
    a_switchover_leaves_readers_on_the_old_host_until_they_look_again,
}

on_both! {
    requests:
    an_ack_counts_once_and_finds_its_message_wherever_it_is,
    a_cancellation_stays_until_its_message_has_gone,
    a_tick_is_published_once_and_never_after_a_later_one,
    acks_cancellations_and_ticks_are_read_only_once_the_standby_has_them,
}
