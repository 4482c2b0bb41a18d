//! Starts real Postern nodes on a real PostgreSQL, and talks to them as clients and operators do.

pub mod amqp;
pub mod bank;
mod client;
mod cluster;
pub mod faults;
mod http;
mod load;
mod metrics;
pub mod mqtt;
pub mod next_release;
mod node;
mod pgbouncer;
pub mod pipelined;
mod postgres;
mod process;
mod proxy;
mod rabbitmq;
mod wait;
mod wire;

pub use client::{Client, Refusal, framed};
pub use cluster::Cluster;
pub use http::{Response, Web, each, http};
pub use load::{Consumer, Publisher, Seen, Target};
pub use metrics::Metrics;
pub use node::Node;
pub use pgbouncer::PgBouncer;
pub use postgres::{Postgres, SqlSession};
pub use process::{
    Finished, Process, free_ports, next_program, ordinary_user, postern, postern_program, run,
    scratch_folder,
};
pub use proxy::{Direction, Proxy};
pub use rabbitmq::RabbitMqLauncher;
pub use rustix::process::Signal;
pub use wait::{PATIENCE, wait_for, wait_until};
pub use wire::{Wire, long_text, short_text};
