//! Connections between nodes: calls for Raft and the catalog, and links that carry messages.

mod calls;
mod complaints;
mod handshake;
mod link;
mod listener;
mod wire;

pub use calls::{PeerTls, Peers};
pub use link::{IncomingLink, Link};
pub use listener::Listener;
pub use wire::{Proposed, Request, Response};

#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the node is not listed in `peers`")]
    Unlisted,
    #[error("the other end is not a Postern node, or only one end uses TLS")]
    NotAPeer,
    #[error("the other end speaks version {0} of the peer protocol, and this node version {ours}", ours = handshake::VERSION)]
    OtherVersion(u8),
    #[error("the other end has a different cluster_secret")]
    WrongSecret,
    #[error("node {0} answers at its address")]
    OtherNode(crate::NodeId),
    #[error("a frame of {0} bytes is too large")]
    FrameTooLarge(usize),
    #[error("a frame cannot be encoded")]
    Encode,
    #[error("a frame cannot be decoded")]
    Decode,
    #[error("the node cannot answer that now")]
    Declined,
    #[error("the node has gone silent")]
    Silent,
}

impl From<tokio::time::error::Elapsed> for PeerError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}
