//! A TCP connection: two ordered streams of bytes, each of which can be delayed, held, closed or reset.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use postern::embedded::ByteStream;
use postern_cluster::PeerStream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};

use crate::chance::Chance;

/// A node's id, or [`CLIENTS`].
pub type Host = u64;
pub const CLIENTS: Host = 0;

/// One direction. An empty packet is the end.
#[derive(Default)]
struct Pipe {
    packets: VecDeque<(Instant, Bytes)>,
    is_closed: bool,
    is_held: bool,
    reader: Option<Waker>,
}

impl Pipe {
    fn send(&mut self, packet: Bytes, chance: &Chance) {
        if !std::mem::replace(&mut self.is_closed, packet.is_empty()) {
            self.packets
                .push_back((Instant::now() + chance.latency(), packet));
            self.wake();
        }
    }

    fn close(&mut self, chance: &Chance) {
        if !self.is_closed {
            self.send(Bytes::new(), chance);
        }
    }

    fn wake(&mut self) {
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

pub struct Connection {
    /// The one that dialled, and the one that listened.
    pub hosts: [Host; 2],
    /// What each of them sends.
    pipes: [Mutex<Pipe>; 2],
    chance: Chance,
}

impl Connection {
    /// Returns the dialler's socket first.
    pub fn open(hosts: [Host; 2], chance: &Chance) -> (Arc<Self>, [Socket; 2]) {
        let connection = Arc::new(Self {
            hosts,
            pipes: Default::default(),
            chance: chance.clone(),
        });
        let socket = |side| Socket {
            connection: connection.clone(),
            side,
            timer: Box::pin(sleep_until(Instant::now())),
        };
        let sockets = [0, 1].map(socket);
        (connection, sockets)
    }

    pub fn hold(&self, side: usize, is_held: bool) {
        let mut pipe = self.pipes[side].lock();
        if std::mem::replace(&mut pipe.is_held, is_held) && !is_held {
            pipe.wake();
        }
    }

    /// What that side has sent may still arrive, or be lost to a reset.
    pub fn abort(&self, side: usize) {
        let mut pipe = self.pipes[side].lock();
        if !pipe.is_closed && self.chance.one_in(2) {
            pipe.packets.clear();
        }
        pipe.close(&self.chance);
    }
}

pub struct Socket {
    connection: Arc<Connection>,
    side: usize,
    timer: Pin<Box<Sleep>>,
}

impl Socket {
    /// Never waits: the broker's own credit bounds what is on its way.
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let Connection {
            hosts,
            pipes,
            chance,
        } = &*self.connection;
        let mut pipe = pipes[self.side].lock();
        if pipe.is_closed {
            return Err(ErrorKind::BrokenPipe.into());
        }
        if !bytes.is_empty() {
            chance.note((hosts[self.side], hosts[1 - self.side], bytes.len()));
            pipe.send(Bytes::copy_from_slice(bytes), chance);
        }
        Ok(())
    }

    fn close(&self) {
        self.connection.pipes[self.side]
            .lock()
            .close(&self.connection.chance);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self {
            connection,
            side,
            timer,
        } = self.get_mut();
        let pipe = &mut *connection.pipes[1 - *side].lock();
        let Some((due, packet)) = pipe.packets.front_mut().filter(|_| !pipe.is_held) else {
            pipe.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        if *due > Instant::now() {
            timer.as_mut().reset(*due);
            ready!(timer.as_mut().poll(context));
        }
        let count = packet.len().min(buffer.remaining());
        buffer.put_slice(&packet[..count]);
        packet.advance(count);
        if count > 0 && packet.is_empty() {
            pipe.packets.pop_front();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.send(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }
}

impl PeerStream for Socket {}

impl ByteStream for Socket {}
