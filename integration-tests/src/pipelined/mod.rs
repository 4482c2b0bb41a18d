//! One small client for AMQP 0-9-1, AMQP 1.0 and STOMP, so that a load or a fault meets each in the same way.

mod amqp091;
mod amqp1;
mod stomp;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::ops::RangeInclusive;

pub use amqp1::Amqp1;
pub use amqp091::Amqp091;
pub use stomp::Stomp;

use crate::PATIENCE;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Publish { queue: &'a str },
    Consume { queue: &'a str, prefetch: u16 },
}

#[derive(Debug, PartialEq)]
pub enum Event {
    /// The connection can be used for its purpose.
    Ready,
    /// Messages are numbered from 0 on each connection.
    Confirmed(RangeInclusive<u64>),
    Delivery {
        body: Vec<u8>,
        is_redelivered: bool,
    },
    /// With the broker's last frame.
    Ended(String),
}

/// A protocol's part. It logs in as guest.
pub trait Dialect {
    fn open(purpose: Purpose<'_>, output: &mut Vec<u8>) -> Self;
    fn publish(&mut self, body: &[u8], output: &mut Vec<u8>);
    /// Of all that has been delivered.
    fn acknowledge(&mut self, output: &mut Vec<u8>);
    /// The length of the frame at the start of `input`, once it is whole, and what it means.
    fn read(&mut self, input: &[u8], output: &mut Vec<u8>) -> Option<(usize, Option<Event>)>;
}

pub struct Pipelined<D, S = TcpStream> {
    pub stream: S,
    dialect: D,
    input: Vec<u8>,
    pub output: Vec<u8>,
}

impl<D: Dialect> Pipelined<D> {
    pub fn connect(address: &str, purpose: Purpose<'_>) -> Option<Self> {
        let socket = TcpStream::connect(address).ok()?;
        socket
            .set_read_timeout(Some(PATIENCE))
            .and(socket.set_nodelay(true))
            .ok()?;
        Some(Self::over(socket, purpose))
    }
}

impl<D: Dialect, S: Read + Write> Pipelined<D, S> {
    pub fn over(stream: S, purpose: Purpose<'_>) -> Self {
        let mut output = Vec::new();
        Self {
            dialect: D::open(purpose, &mut output),
            stream,
            input: Vec::new(),
            output,
        }
    }

    #[track_caller]
    pub fn ready(mut self) -> Self {
        assert_eq!(self.next_events().unwrap(), [Event::Ready]);
        self
    }

    pub fn publish(&mut self, body: &[u8]) {
        self.dialect.publish(body, &mut self.output);
    }

    pub fn acknowledge(&mut self) {
        self.dialect.acknowledge(&mut self.output);
    }

    /// Sends what has gathered, and waits for at least one. A timeout loses nothing.
    pub fn next_events(&mut self) -> io::Result<Vec<Event>> {
        let (mut events, mut chunk) = (Vec::new(), [0; 64 << 10]);
        while events.is_empty() {
            self.stream.write_all(&self.output)?;
            self.output.clear();
            match self.stream.read(&mut chunk)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.input.extend_from_slice(&chunk[..count]),
            }
            let mut taken = 0;
            while let Some((length, event)) =
                self.dialect.read(&self.input[taken..], &mut self.output)
            {
                taken += length;
                events.extend(event);
            }
            self.input.drain(..taken);
        }
        Ok(events)
    }
}

fn ended(frame: &[u8]) -> Event {
    Event::Ended(String::from_utf8_lossy(frame).into_owned())
}
