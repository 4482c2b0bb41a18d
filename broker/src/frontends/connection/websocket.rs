//! A client's bytes in the frames of a WebSocket. No frame is gathered whole, so a large one takes no memory here.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::ByteStream;

const READ_BYTES: usize = 16 << 10;
const MAX_FRAME_BYTES: usize = 64 << 10;
const MAX_CONTROL_BYTES: u64 = 125;
const NORMAL_CLOSURE: [u8; 2] = 1000_u16.to_be_bytes();

pub struct WebSocket<S> {
    inner: S,
    prefers_text: bool,
    input: BytesMut,
    /// Of the frame that is being read: what is left of it, and its mask as from the next byte.
    payload: (u64, [u8; 4]),
    has_client_closed: bool,
    /// At most a frame of data, a pong and a close.
    output: BytesMut,
    /// The answer to the latest ping, until there is room for it.
    pong: Option<Vec<u8>>,
    has_sent_close: bool,
}

impl<S: ByteStream> WebSocket<S> {
    /// `input` came after the request.
    pub fn new(inner: S, input: BytesMut, prefers_text: bool) -> Self {
        Self {
            inner,
            prefers_text,
            input,
            payload: (0, [0; 4]),
            has_client_closed: false,
            output: BytesMut::new(),
            pong: None,
            has_sent_close: false,
        }
    }

    /// Returns false if it needs more input.
    fn take_header(&mut self) -> io::Result<bool> {
        let mut cursor = Cursor::new(&self.input[..]);
        let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(io::Error::other)?
        else {
            return Ok(false);
        };
        let start = cursor.position() as usize;
        let is_sound = !(header.rsv1 || header.rsv2 || header.rsv3)
            && (matches!(header.opcode, OpCode::Data(_)) || length <= MAX_CONTROL_BYTES);
        let mut mask = header
            .mask
            .filter(|_| is_sound)
            .ok_or_else(|| io::Error::other("a WebSocket frame is malformed"))?;
        let OpCode::Control(control) = header.opcode else {
            self.input.advance(start);
            self.payload = (length, mask);
            return Ok(true);
        };
        let Some(payload) = self.input.get_mut(start..start + length as usize) else {
            return Ok(false);
        };
        unmask(payload, &mut mask);
        match control {
            Control::Ping => self.pong = Some(payload.to_vec()),
            Control::Close => self.has_client_closed = true,
            Control::Pong | Control::Reserved(_) => {}
        }
        self.input.advance(start + length as usize);
        Ok(true)
    }

    fn add_frame(&mut self, opcode: OpCode, payload: &[u8]) {
        let mut header = Vec::new();
        // Writing to a `Vec` cannot fail.
        _ = FrameHeader {
            opcode,
            ..FrameHeader::default()
        }
        .format(payload.len() as u64, &mut header);
        self.output.reserve(header.len() + payload.len());
        self.output.extend_from_slice(&header);
        self.output.extend_from_slice(payload);
    }

    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while !self.output.is_empty() {
                match ready!(Pin::new(&mut self.inner).poll_write(context, &self.output))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => self.output.advance(count),
                }
            }
            self.output = BytesMut::new();
            match self.pong.take().filter(|_| !self.has_sent_close) {
                Some(payload) => self.add_frame(OpCode::Control(Control::Pong), &payload),
                None => return Poll::Ready(Ok(())),
            }
        }
    }

    /// Passes on all the payload that has come, as far as `buffer` takes it.
    fn take_input(&mut self, buffer: &mut ReadBuf<'_>) -> io::Result<()> {
        while !self.has_client_closed && buffer.remaining() > 0 && !self.input.is_empty() {
            let (left, mask) = &mut self.payload;
            let count = self
                .input
                .len()
                .min(buffer.remaining())
                .min(usize::try_from(*left).unwrap_or(usize::MAX));
            if count > 0 {
                unmask(&mut self.input[..count], mask);
                buffer.put_slice(&self.input[..count]);
                self.input.advance(count);
                *left -= count as u64;
            } else if !self.take_header()? {
                break;
            }
        }
        Ok(())
    }
}

fn unmask(bytes: &mut [u8], mask: &mut [u8; 4]) {
    bytes
        .iter_mut()
        .zip(mask.iter().cycle())
        .for_each(|(byte, key)| *byte ^= key);
    mask.rotate_left(bytes.len() % 4);
}

impl<S: ByteStream> AsyncRead for WebSocket<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (this, before) = (self.get_mut(), buffer.remaining());
        loop {
            let taken = this.take_input(buffer);
            if this.pong.is_some() {
                _ = Pin::new(&mut *this).poll_flush(context);
            }
            if buffer.remaining() < before || this.has_client_closed {
                return Poll::Ready(Ok(()));
            }
            taken?;
            this.input.reserve(READ_BYTES);
            match poll_read_buf(Pin::new(&mut this.inner), context, &mut this.input)? {
                Poll::Ready(0) => return Poll::Ready(Ok(())),
                Poll::Ready(_) => {}
                Poll::Pending => {
                    this.input = this.input[..].into();
                    return Poll::Pending;
                }
            }
        }
    }
}

impl<S: ByteStream> AsyncWrite for WebSocket<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        ready!(this.poll_drain(context))?;
        let payload = &bytes[..bytes.len().min(MAX_FRAME_BYTES)];
        let is_text = this.prefers_text && str::from_utf8(payload).is_ok();
        this.add_frame(
            OpCode::Data(if is_text { Data::Text } else { Data::Binary }),
            payload,
        );
        Poll::Ready(Ok(payload.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !std::mem::replace(&mut self.has_sent_close, true) {
            self.add_frame(OpCode::Control(Control::Close), &NORMAL_CLOSURE);
        }
        ready!(self.poll_drain(context))?;
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

impl<S: ByteStream> ByteStream for WebSocket<S> {
    fn is_encrypted(&self) -> bool {
        self.inner.is_encrypted()
    }

    fn client_certificate(&self) -> Option<&[u8]> {
        self.inner.client_certificate()
    }

    fn may_be_readable(&self, context: &mut Context<'_>) -> bool {
        self.has_client_closed || !self.input.is_empty() || self.inner.may_be_readable(context)
    }

    fn poll_writable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner.poll_writable(context)
    }
}
