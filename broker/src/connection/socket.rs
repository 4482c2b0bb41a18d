//! A client's socket and its two buffers, which hold no memory while the connection is idle.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BytesMut;
use postern_cluster::Stream;
use tokio::io::AsyncWrite;
use tokio::time::Instant;
use tokio_util::io::poll_read_buf;

const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;

pub struct Socket {
    stream: Stream,
    pub input: BytesMut,
    pub output: Vec<u8>,
    /// How much of `output` has gone.
    written: usize,
    read_size: usize,
    pub is_input_closed: bool,
    is_output_closed: bool,
    /// Since when the client has taken none of the output.
    pub blocked_since: Option<Instant>,
}

impl Socket {
    pub fn new(stream: Stream) -> Self {
        let (input, output, written, is_input_closed, is_output_closed, blocked_since) = Default::default();
        Self {
            stream,
            input,
            output,
            written,
            read_size: SMALLEST_READ,
            is_input_closed,
            is_output_closed,
            blocked_since,
        }
    }

    pub fn local_address(&self) -> Option<SocketAddr> {
        self.stream.socket().local_addr().ok()
    }

    /// Reads once, and returns whether anything happened.
    pub fn read(&mut self, context: &mut Context<'_>) -> bool {
        let read = if self.is_input_closed || !self.stream.may_be_readable(context) {
            Poll::Pending
        } else {
            self.input.reserve(self.read_size);
            poll_read_buf(Pin::new(&mut self.stream), context, &mut self.input)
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
                self.read_size = (4 * count).max(self.read_size / 2).clamp(SMALLEST_READ, LARGEST_READ)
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
    pub fn write(&mut self, context: &mut Context<'_>) -> bool {
        if self.output.is_empty() {
            self.output = Vec::new();
            return false;
        }
        // What a vanished client sent before is still read and carried out.
        while self.written < self.output.len() && !self.is_output_closed {
            match Pin::new(&mut self.stream).poll_write(context, &self.output[self.written..]) {
                Poll::Pending => {
                    self.blocked_since.get_or_insert_with(Instant::now);
                    return false;
                }
                Poll::Ready(Ok(0) | Err(_)) => self.is_output_closed = true,
                Poll::Ready(Ok(count)) => (self.written, self.blocked_since) = (self.written + count, None),
            }
        }
        if !self.is_output_closed && Pin::new(&mut self.stream).poll_flush(context).is_pending() {
            self.blocked_since.get_or_insert_with(Instant::now);
            return false;
        }
        self.output.clear();
        (self.written, self.blocked_since) = (0, None);
        true
    }

    pub fn close_output(&mut self, context: &mut Context<'_>) {
        if !std::mem::replace(&mut self.is_output_closed, true) {
            _ = Pin::new(&mut self.stream).poll_shutdown(context);
        }
    }
}
