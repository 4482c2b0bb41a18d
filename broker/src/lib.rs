//! The Postern broker. Imports point one way: client protocols and management, then sessions, then the
//! actors, then the store and the cluster. The exception is `Node`, the hub through which all parts reach each other.

mod amqp;
mod auth;
mod census;
pub mod cli;
mod connection;
mod console;
mod dead_letters;
mod exchange;
mod forward;
mod http;
mod inbox;
mod lock_file;
mod logging;
mod management;
mod memory;
mod metrics;
mod moves;
mod native;
mod node;
pub mod private_database;
mod queue;
mod serve;
mod session;
pub mod settings;
mod signals;
mod store;
mod tls;
mod web;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}
