//! The client connections that are open on this node, whatever protocol they speak.

mod registry;
mod report;
mod watchdog;

pub use registry::{Connections, Registration, ToConnection};
pub use report::{ChannelReport, ClientReport, ConnectionReport, ConsumerReport};
pub use watchdog::{DRAINED, Watchdog};
