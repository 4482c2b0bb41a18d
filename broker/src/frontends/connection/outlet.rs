//! Where a protocol puts deliveries. A large one goes in a frame of its own, whose memory can be given back.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use postern_memory::{Reservation, STALL_CHECK_INTERVAL};
use postern_protocol::Message;
use tokio::time::Instant;

use crate::session::{LargeSend, MessageReader, SentFlag, Source};

type Encode = Box<dyn Fn(&Message, &mut Vec<u8>)>;

#[derive(Default)]
pub struct Outlet {
    /// No deliveries are added while this much is left to write.
    pub(super) limit: usize,
    pub(super) large: Option<Box<LargeFrame>>,
}

impl Outlet {
    pub fn takes_more(&self, output: &[u8]) -> bool {
        self.large.is_none() && output.len() < self.limit
    }

    /// It follows what is in `output` now. The output must not be full, and `encode` must write the same each time.
    pub fn send_large(
        &mut self,
        output: &[u8],
        message: &Message,
        large_send: LargeSend,
        encode: impl Fn(&Message, &mut Vec<u8>) + 'static,
    ) {
        let encode: Encode = Box::new(encode);
        let state = State::encoded(&encode, message, large_send.memory);
        self.large = Some(Box::new(LargeFrame {
            at: output.len(),
            written: 0,
            source: large_send.source,
            sent: large_send.sent,
            encode,
            state,
        }));
    }
}

pub(super) struct LargeFrame {
    /// Its place in the ordinary output.
    pub at: usize,
    pub written: usize,
    pub sent: SentFlag,
    source: Source,
    encode: Encode,
    state: State,
}

enum State {
    Encoded {
        bytes: Vec<u8>,
        memory: Reservation,
    },
    /// Until the client reads again.
    GivenBack,
    Loading(LocalBoxFuture<'static, Option<(Message, Reservation)>>),
}

impl State {
    fn encoded(encode: &Encode, message: &Message, mut memory: Reservation) -> Self {
        let mut bytes = Vec::with_capacity(memory.bytes());
        encode(message, &mut bytes);
        memory.resize(bytes.len());
        Self::Encoded { bytes, memory }
    }
}

impl LargeFrame {
    pub fn is_given_back(&self) -> bool {
        matches!(self.state, State::GivenBack)
    }

    pub fn holds_unstored(&self) -> bool {
        matches!(self.source, Source::AtHand(_))
    }

    /// What is left to write, made again if need be. `None` if the message is gone.
    pub fn poll_rest(
        &mut self,
        reader: &Arc<MessageReader>,
        context: &mut Context<'_>,
    ) -> Poll<Option<&[u8]>> {
        if self.is_given_back() {
            self.state = State::Loading(reader.clone().load(self.source.clone()).boxed_local());
        }
        if let State::Loading(loading) = &mut self.state {
            self.state = match ready!(loading.poll_unpin(context)) {
                Some((message, memory)) => State::encoded(&self.encode, &message, memory),
                None => State::GivenBack,
            };
        }
        Poll::Ready(if let State::Encoded { bytes, .. } = &self.state {
            bytes.get(self.written..)
        } else {
            None
        })
    }

    /// Returns when to call again.
    pub fn give_back_if_due(&mut self, blocked_since: Instant) -> Option<Instant> {
        let State::Encoded { memory, .. } = &self.state else {
            return None;
        };
        if !memory.is_due_back(blocked_since) {
            return Some(Instant::now() + STALL_CHECK_INTERVAL);
        }
        self.state = State::GivenBack;
        None
    }
}
