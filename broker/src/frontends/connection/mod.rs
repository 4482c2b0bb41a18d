//! What all protocols with a lasting connection share.
//!
//! The [`Acceptor`] starts an actor for each [`ByteStream`]. The actor keeps the timeouts and the memory limits,
//! and passes the bytes to a [`Protocol`], which turns them into requests on a [`SessionDriver`].

mod acceptor;
mod actor;
mod driver;
mod keepalive;
mod outlet;
mod protocol;
mod proxy_header;
mod socket;
mod stream;
mod upgrade;
mod websocket;

pub use acceptor::{Acceptor, Entrance};
pub use actor::ConnectionResources;
pub use driver::SessionDriver;
pub use keepalive::notice_if_vanished;
pub use outlet::Outlet;
pub use protocol::{Ending, Intake, Listened, Protocol};
pub use stream::{Addresses, ByteStream};
pub use upgrade::Subprotocols;
