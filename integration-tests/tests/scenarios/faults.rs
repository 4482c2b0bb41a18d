//! Fault runs on real processes.

use std::time::Duration;

use postern_integration_tests::faults::{self, Fault, Summary};

#[test]
fn one_round_of_every_fault_breaks_no_promise() {
    assert_fully_loaded(&faults::run(7, &Fault::ALL, Duration::ZERO));
}

#[test]
#[ignore = "takes FAULT_MINUTES (60); run integration-tests/run a_long_run -- --ignored --nocapture"]
fn a_long_run_breaks_no_promise() {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().expect(name))
    };
    let length = Duration::from_secs(60 * number("FAULT_MINUTES").unwrap_or(60));
    let kinds = match std::env::var("FAULT_KINDS") {
        Ok(names) => names.split(',').map(fault_named).collect(),
        Err(_) => Fault::ALL.to_vec(),
    };
    assert_fully_loaded(&faults::run(
        number("FAULT_SEED").unwrap_or_else(rand::random),
        &kinds,
        length,
    ));
}

fn fault_named(name: &str) -> Fault {
    let found = Fault::ALL
        .into_iter()
        .find(|fault| format!("{fault:?}") == name);
    found.unwrap_or_else(|| panic!("{name} is none of {:?}", Fault::ALL))
}

/// A run that found nothing proves only as much as it tried.
fn assert_fully_loaded(summary: &Summary) {
    assert_eq!(summary.consumers, Some(302));
    assert_eq!(summary.largest_body, 8 << 20);
    assert!(summary.most_backends > 0, "no backend was ever counted");
}
