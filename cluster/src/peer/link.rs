//! An ordered, two-way stream of frames between two nodes, on a connection apart from Raft's.

use std::convert::Infallible;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use postern_catalog::NodeId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::error::PeerError;
use super::transport::PeerStream;
use super::wire::{self, FrameEncoding, PREFIX_LEN};

/// A quiet link sends an empty frame this often, so that a cut between two followers is noticed.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
const CHUNK_BYTES: usize = 256 << 10;

/// A link that a peer opened, still tied to the thread that accepted it.
pub struct IncomingLink {
    pub peer: NodeId,
    pub encoding: FrameEncoding,
    pub(super) stream: Box<dyn PeerStream>,
}

impl IncomingLink {
    pub fn accept(mut self) -> Result<Link, PeerError> {
        self.stream.move_here()?;
        Ok(Link {
            stream: self.stream,
            encoding: self.encoding,
        })
    }
}

pub struct Link {
    pub(super) stream: Box<dyn PeerStream>,
    pub(super) encoding: FrameEncoding,
}

impl Link {
    /// Carries frames until the link breaks. The senders bound `outgoing`, with credit.
    pub async fn run<Out: Serialize, In: DeserializeOwned>(
        self,
        outgoing: &mut UnboundedReceiver<Out>,
        on_frame: impl FnMut(In),
    ) -> Result<Infallible, PeerError> {
        let (reader, writer) = tokio::io::split(self.stream);
        tokio::select! {
            broken = read_frames(reader, on_frame) => broken,
            broken = write_frames(writer, self.encoding, outgoing) => broken,
        }
    }
}

async fn read_frames<In: DeserializeOwned>(
    mut reader: ReadHalf<Box<dyn PeerStream>>,
    mut on_frame: impl FnMut(In),
) -> Result<Infallible, PeerError> {
    let mut buffer = BytesMut::new();
    loop {
        if buffer.is_empty() && buffer.try_reclaim(4 * CHUNK_BYTES) {
            buffer = BytesMut::new();
        }
        buffer.reserve(CHUNK_BYTES);
        if timeout(SILENCE_LIMIT, reader.read_buf(&mut buffer)).await?? == 0 {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
        while let Some((prefix, rest)) = buffer.split_first_chunk::<PREFIX_LEN>() {
            let length = wire::checked_length(u32::from_be_bytes(*prefix) as usize)?;
            match rest.get(..length) {
                None => break,
                Some([]) => {}
                Some(frame) => on_frame(wire::decode(frame)?),
            }
            buffer.advance(PREFIX_LEN + length);
        }
    }
}

async fn write_frames<Out: Serialize>(
    mut writer: WriteHalf<Box<dyn PeerStream>>,
    encoding: FrameEncoding,
    outgoing: &mut UnboundedReceiver<Out>,
) -> Result<Infallible, PeerError> {
    let mut buffer = Vec::new();
    loop {
        let mut next = match timeout(PING_INTERVAL, outgoing.recv()).await {
            Ok(frame) => Some(frame.ok_or(PeerError::Declined)?),
            Err(_quiet) => {
                buffer.extend_from_slice(&[0; PREFIX_LEN]);
                None
            }
        };
        while let Some(frame) = next {
            wire::append_frame(&mut buffer, encoding, &frame)?;
            next = if buffer.len() < CHUNK_BYTES {
                outgoing.try_recv().ok()
            } else {
                None
            };
        }
        writer.write_all(&buffer).await?;
        writer.flush().await?;
        buffer.clear();
        buffer.shrink_to(4 * CHUNK_BYTES);
    }
}
