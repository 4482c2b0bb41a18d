//! Connections between nodes: calls for Raft and the catalog, and links that carry messages.

mod calls;
mod death_watch;
mod error;
mod handshake;
mod link;
mod listener;
mod tcp;
mod throttle;
mod transport;
mod wire;

pub use calls::{Peers, first_answer};
pub use death_watch::watch_for_death;
pub use error::PeerError;
pub use link::{IncomingLink, Link};
pub use listener::Listener;
pub use tcp::{PeerTls, TcpTransport};
pub use transport::{Accepted, Incoming, PeerStream, Transport};
pub use wire::{FrameEncoding, Proposed, Request, Response};
