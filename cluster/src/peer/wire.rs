//! Calls between nodes: a 4-byte big-endian length, then MessagePack.

use std::collections::BTreeMap;

use openraft::error::{InstallSnapshotError, RaftError};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse,
    VoteRequest, VoteResponse,
};
use postern_catalog::{
    AmendFrame, Command, Id, Identity, NodeId, Outcome, ProposalId, Refusal, Release,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::error::PeerError;
use super::transport::PeerStream;
use crate::raft_types::Types;

pub const PREFIX_LEN: usize = 4;
const MAX_FRAME_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub from: NodeId,
    /// An address may have passed to another node, which must not count as two voters.
    pub to: NodeId,
    pub identity: Option<Identity>,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<NodeId>),
    Snapshot(InstallSnapshotRequest<Types>),
    /// The only request that a node without a log answers.
    Identify,
    /// The caller has no log, so Raft must forget whatever it knew of it.
    Evict,
    Admit {
        address: String,
    },
    Lease {
        holds_one: bool,
        has_database: bool,
    },
    Propose(ProposalId, Command),
    AwaitApplied(u64),
    /// From a leader that wants to hand over the lead.
    StandForElection,
    /// Turns the connection into a link.
    OpenLink,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Append(AppendEntriesResponse<NodeId>),
    Vote(VoteResponse<NodeId>),
    Snapshot(Result<InstallSnapshotResponse<NodeId>, RaftError<NodeId, InstallSnapshotError>>),
    /// With the addresses of the members, since the leader may have joined after the founders.
    Identity(Option<Identity>, BTreeMap<NodeId, String>),
    NotAMember,
    /// The call has reached this node instead.
    OtherNode(NodeId),
    /// The lease holds once the caller has applied `index`.
    Lease {
        index: u64,
        settled: Id,
        /// A position that the database's copy has safely reached.
        copied: u64,
    },
    Proposed(Proposed),
    Done,
    /// Not the leader, not started, or not the caller's cluster.
    Declined,
}

#[derive(Serialize, Deserialize)]
pub struct Proposed {
    pub result: Result<Outcome, Refusal>,
    pub index: u64,
    pub settled: Id,
}

pub fn checked_length(length: usize) -> Result<usize, PeerError> {
    if length > MAX_FRAME_BYTES {
        Err(PeerError::FrameTooLarge(length))
    } else {
        Ok(length)
    }
}

/// How the fields of a struct are written in MessagePack. A reader takes either form.
#[derive(Clone, Copy)]
pub enum FrameEncoding {
    /// Compact, but only for a peer that has just the same fields.
    ByPosition,
    /// A reader skips the fields that it does not know.
    ByName(Option<AmendFrame>),
}

impl FrameEncoding {
    pub fn write(self, out: &mut Vec<u8>, value: &impl Serialize) -> Result<(), PeerError> {
        let written = match self {
            Self::ByPosition => rmp_serde::encode::write(out, value),
            Self::ByName(None) => rmp_serde::encode::write_named(out, value),
            Self::ByName(Some(amend)) => {
                rmp_serde::to_vec_named(value).map(|plain| out.extend(amend(&plain)))
            }
        };
        written.map_err(|_| PeerError::Encode)
    }
}

pub fn append_frame(
    out: &mut Vec<u8>,
    encoding: FrameEncoding,
    value: &impl Serialize,
) -> Result<(), PeerError> {
    let start = out.len();
    out.extend_from_slice(&[0; PREFIX_LEN]);
    encoding.write(out, value)?;
    let length = checked_length(out.len() - start - PREFIX_LEN)? as u32;
    out[start..start + PREFIX_LEN].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// The decoder's own error is dropped, since it may quote a message.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, PeerError> {
    rmp_serde::from_slice(bytes).map_err(|_| PeerError::Decode)
}

pub async fn send(
    stream: &mut Box<dyn PeerStream>,
    release: &Release,
    value: &(impl Serialize + Sync),
) -> Result<(), PeerError> {
    let mut frame = Vec::new();
    append_frame(
        &mut frame,
        FrameEncoding::ByName(release.amend_frame),
        value,
    )?;
    stream.write_all(&frame).await?;
    Ok(stream.flush().await?)
}

/// Reads no byte past the frame, so the stream can go on as a link.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut Box<dyn PeerStream>,
) -> Result<T, PeerError> {
    let mut frame = vec![0; checked_length(stream.read_u32().await? as usize)?];
    stream.read_exact(&mut frame).await?;
    decode(&frame)
}
