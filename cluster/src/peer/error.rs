//! Why a call or a link fails.

use std::ops::RangeInclusive;

use postern_catalog::NodeId;

#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the node is not listed in `peers`")]
    Unlisted,
    #[error("the other end is not a Postern node, or only one end uses TLS")]
    NotAPeer,
    #[error(
        "the two nodes' releases are too far apart to work together: the other speaks versions {theirs:?} of the \
         peer protocol, and this node versions {ours:?}. Upgrade by one release at a time"
    )]
    NoCommonVersion {
        ours: RangeInclusive<u8>,
        theirs: RangeInclusive<u8>,
    },
    #[error("the other end has a different cluster_secret")]
    WrongSecret,
    #[error("node {0} answers at its address")]
    OtherNode(NodeId),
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

impl PeerError {
    /// Whether the other host, or a proxy before it, has said that nothing listens there.
    pub(super) fn is_refusal(&self) -> bool {
        use std::io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        let refusals = [
            ConnectionRefused,
            ConnectionReset,
            BrokenPipe,
            UnexpectedEof,
        ];
        matches!(self, Self::Io(error) if refusals.contains(&error.kind()))
    }
}

impl From<tokio::time::error::Elapsed> for PeerError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}
