//! The client connections that are open on this node, whatever protocol they speak.

mod registry;
mod report;
mod seats;
mod watchdog;

pub use registry::{Connections, Registration, ToConnection};
pub use report::{ChannelReport, ClientReport, ConnectionReport, ConsumerReport};
pub use seats::{Seat, Seats};
pub use watchdog::{DRAINED, Watchdog};
