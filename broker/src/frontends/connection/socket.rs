//! A client's socket and its two buffers, which hold no memory while the connection is idle.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use postern_memory::Share;
use tokio::io::AsyncWrite;
use tokio::time::Instant;
use tokio_util::io::poll_read_buf;

use super::ByteStream;
use super::outlet::{LargeFrame, Outlet};
use crate::session::MessageReader;

const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;
/// Any more is a message that is being returned to its publisher, which keeps the memory that it came in with.
const LARGEST_OWN_OUTPUT: usize = 2 << 20;

pub struct Socket {
    wire: Wire,
    pub input: BytesMut,
    pub output: Vec<u8>,
    pub outlet: Outlet,
    /// How much of `output` has gone.
    written: usize,
    read_size: usize,
    buffers: Share,
    pub is_input_closed: bool,
    /// A large message has left its queue while it was being written, so its frame cannot be finished.
    pub is_frame_lost: bool,
}

struct Wire {
    stream: Box<dyn ByteStream>,
    is_output_closed: bool,
    blocked_since: Option<Instant>,
}

impl Wire {
    /// Adds to `written` what the socket takes. What a vanished client sent before is still read and carried out.
    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        mut bytes: &[u8],
        written: &mut usize,
    ) -> Poll<()> {
        while !bytes.is_empty() && !self.is_output_closed {
            let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
            match ready!(self.note_blocking(polled)) {
                Ok(0) | Err(_) => self.is_output_closed = true,
                Ok(count) => {
                    bytes = &bytes[count..];
                    *written += count;
                }
            }
        }
        Poll::Ready(())
    }

    fn note_blocking<T>(&mut self, polled: Poll<T>) -> Poll<T> {
        self.blocked_since = polled
            .is_pending()
            .then(|| self.blocked_since.unwrap_or_else(Instant::now));
        polled
    }
}

impl Socket {
    pub fn new(stream: Box<dyn ByteStream>, input: BytesMut, buffers: Share) -> Self {
        Self {
            wire: Wire {
                stream,
                is_output_closed: false,
                blocked_since: None,
            },
            input,
            output: Vec::new(),
            outlet: Outlet {
                limit: buffers.limit(),
                large: None,
            },
            written: 0,
            read_size: SMALLEST_READ,
            buffers,
            is_input_closed: false,
            is_frame_lost: false,
        }
    }

    /// Since when the client has taken none of the output.
    pub fn blocked_since(&self) -> Option<Instant> {
        self.wire.blocked_since
    }

    pub fn is_flushed(&self) -> bool {
        self.output.is_empty() && self.outlet.large.is_none()
    }

    /// Counts what the buffers hold, and learns how much they may. A large message that arrives has other memory.
    pub fn account_for_buffers(&mut self) {
        self.buffers
            .hold(self.input.len().min(LARGEST_READ) + self.output.len().min(LARGEST_OWN_OUTPUT));
        self.outlet.limit = self.buffers.limit();
    }

    /// Reads once, and returns whether anything happened.
    pub fn read(&mut self, context: &mut Context<'_>) -> bool {
        let read = if self.is_input_closed || !self.wire.stream.may_be_readable(context) {
            Poll::Pending
        } else {
            self.input.reserve(self.read_size.min(self.outlet.limit));
            poll_read_buf(Pin::new(&mut self.wire.stream), context, &mut self.input)
        };
        match read {
            Poll::Pending => {
                if self.input.is_empty() {
                    self.input = BytesMut::new();
                }
                return false;
            }
            Poll::Ready(Ok(0) | Err(_)) => self.is_input_closed = true,
            Poll::Ready(Ok(count)) => {
                self.read_size = (4 * count)
                    .max(self.read_size / 2)
                    .clamp(SMALLEST_READ, LARGEST_READ)
            }
        }
        true
    }

    /// Lets `receive` use up input. What is left of a large buffer moves to a small one.
    pub fn take<T>(&mut self, receive: impl FnOnce(&mut BytesMut, &mut Vec<u8>) -> T) -> T {
        let before = self.input.len();
        let result = receive(&mut self.input, &mut self.output);
        if before - self.input.len() > 4 * LARGEST_READ {
            self.input = BytesMut::from(&self.input[..]);
        }
        result
    }

    /// Writes what the socket will take, and returns whether that emptied the output.
    pub fn write(&mut self, reader: &Arc<MessageReader>, context: &mut Context<'_>) -> bool {
        if self.is_flushed() {
            self.output = Vec::new();
            return false;
        }
        self.poll_write_all(reader, context).is_ready()
    }

    fn poll_write_all(
        &mut self,
        reader: &Arc<MessageReader>,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        if let Some(mut frame) = self.outlet.large.take()
            && self
                .poll_write_through(&mut frame, reader, context)
                .is_pending()
        {
            self.outlet.large = Some(frame);
            return Poll::Pending;
        }
        ready!(
            self.wire
                .poll_write(context, &self.output[self.written..], &mut self.written)
        );
        if !self.wire.is_output_closed {
            let flushed = Pin::new(&mut self.wire.stream).poll_flush(context);
            _ = ready!(self.wire.note_blocking(flushed));
        }
        self.output.clear();
        self.written = 0;
        self.wire.blocked_since = None;
        Poll::Ready(())
    }

    /// Writes what comes before the frame, and then the frame.
    fn poll_write_through(
        &mut self,
        frame: &mut LargeFrame,
        reader: &Arc<MessageReader>,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        ready!(self.wire.poll_write(
            context,
            &self.output[self.written..frame.at],
            &mut self.written
        ));
        if self.wire.is_output_closed {
            return Poll::Ready(());
        }
        if frame.is_given_back() {
            let writable = self.wire.stream.poll_writable(context);
            _ = ready!(self.wire.note_blocking(writable));
        }
        let mut written = frame.written;
        let Some(rest) = ready!(frame.poll_rest(reader, context)) else {
            self.is_frame_lost = true;
            self.close_output(context);
            return Poll::Ready(());
        };
        let polled = self.wire.poll_write(context, rest, &mut written);
        frame.written = written;
        if polled.is_ready() && !self.wire.is_output_closed {
            frame.sent.set();
        }
        polled
    }

    pub fn close_output(&mut self, context: &mut Context<'_>) {
        if !std::mem::replace(&mut self.wire.is_output_closed, true) {
            _ = Pin::new(&mut self.wire.stream).poll_shutdown(context);
        }
    }
}
