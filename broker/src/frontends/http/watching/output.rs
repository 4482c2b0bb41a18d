//! The way from a connection's task to its socket.

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use postern_memory::{Memory, Reservation, STALL_CHECK_INTERVAL};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Duration, Instant, sleep};

const CHUNK_BYTES: usize = 16 << 10;
/// How long a stalled client keeps a large message while broadcasts lack memory.
const STALL_IN_A_SHORTAGE: Duration = Duration::from_secs(1);

/// The client has left, or has stopped reading.
pub struct Gone;

pub struct Output {
    chunks: mpsc::Sender<Bytes>,
    /// Held from the first piece of an event to its last.
    turn: Mutex<()>,
    last_progress: Cell<Instant>,
    write_timeout: Duration,
    memory: Arc<Memory>,
}

impl Output {
    /// The stream is the answer's body. It ends when the output is dropped.
    pub fn new(
        write_timeout: Duration,
        memory: Arc<Memory>,
    ) -> (Self, impl Stream<Item = Result<Bytes, Infallible>>) {
        let (chunks, mut receiver) = mpsc::channel(2);
        let output = Self {
            chunks,
            turn: Mutex::default(),
            last_progress: Cell::new(Instant::now()),
            write_timeout,
            memory,
        };
        (
            output,
            stream::poll_fn(move |context| receiver.poll_recv(context).map(|chunk| chunk.map(Ok))),
        )
    }

    pub async fn closed(&self) -> Gone {
        self.chunks.closed().await;
        Gone
    }

    /// Nothing comes between the pieces. If this fails or is dropped, nothing more may be sent.
    pub async fn send(
        &self,
        pieces: impl IntoIterator<Item = impl AsRef<[u8]>>,
        held: Option<&Reservation>,
    ) -> Result<(), Gone> {
        let writing = async {
            let _turn = self.turn.lock().await;
            let mut pieces = pieces.into_iter().peekable();
            let mut chunk = BytesMut::new();
            while let Some(piece) = pieces.next() {
                chunk.extend_from_slice(piece.as_ref());
                if chunk.len() >= CHUNK_BYTES || pieces.peek().is_none() {
                    self.chunks
                        .send(chunk.split().freeze())
                        .await
                        .map_err(|_| Gone)?;
                    self.last_progress.set(Instant::now());
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            written = writing => written,
            gone = self.stalled(held) => Err(gone),
        }
    }

    async fn stalled(&self, held: Option<&Reservation>) -> Gone {
        let began = Instant::now();
        loop {
            sleep(STALL_CHECK_INTERVAL).await;
            let since = self.last_progress.get().max(began);
            let patience = match self.memory.unstored.is_short() {
                true => STALL_IN_A_SHORTAGE,
                false => self.write_timeout,
            };
            if since.elapsed() >= patience || held.is_some_and(|held| held.is_due_back(since)) {
                return Gone;
            }
        }
    }
}
