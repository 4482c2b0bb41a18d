//! What the benchmark needs of a connection, whichever protocol it speaks.

use std::ops::RangeInclusive;

use super::{BenchArgs, Topology};
use crate::cli::CliError;

pub enum Event<'a> {
    /// The publishes with these numbers.
    Confirmed(RangeInclusive<u64>),
    /// The start of a body. The connection acknowledges the message.
    Delivered(&'a [u8]),
    /// How many deliveries' acks the broker has answered, or will not answer.
    Acknowledged(u64),
}

pub trait Connection: Sized {
    /// Without an `address`, to the node that declares the queue.
    async fn open(args: &BenchArgs, address: Option<&str>) -> Result<Self, CliError>;

    /// Leaves alone a queue that exists with other settings, or that this user may not declare.
    async fn declare(self, args: &BenchArgs, queue: &str) -> Result<(), CliError>;

    /// Declares the exchange, if there is one, and its bindings.
    async fn bind(self, _: &Topology) -> Result<(), CliError> {
        Ok(())
    }

    async fn delete(self, topology: &Topology) -> Result<(), CliError>;

    async fn consume(&mut self, queue: &str, prefetch: u16) -> Result<(), CliError>;

    /// Numbers count from 0.
    fn publish(&mut self, exchange: &str, routing_key: &str, number: u64, body: &[u8]);

    /// Writes until something has been read. Safe to cancel.
    async fn transfer(&mut self) -> Result<(), CliError>;

    fn take_events(
        &mut self,
        note: impl FnMut(Event<'_>) -> Result<(), CliError>,
    ) -> Result<(), CliError>;

    /// Waits until the broker has taken the acks that it does not answer.
    async fn finish(self) -> Result<(), CliError> {
        Ok(())
    }
}
