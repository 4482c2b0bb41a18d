//! An actor for each exchange, which routes batches of messages.

mod actor;
mod registry;

pub use registry::Exchanges;
