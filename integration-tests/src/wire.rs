//! An AMQP client that works frame by frame, for what lapin cannot be made to do.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::{PATIENCE, framed};

const METHOD: u8 = 1;

pub struct Wire<S = TcpStream>(pub S);

pub fn short_text(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

pub fn long_text(text: &str) -> Vec<u8> {
    framed(text.as_bytes())
}

impl Wire {
    pub fn connect(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(socket)
    }
}

impl<S: Read + Write> Wire<S> {
    /// A failure shows in the next read.
    fn send_frame(&mut self, kind: u8, channel: u16, payload: &[u8]) {
        _ = self.0.write_all(
            &[
                &[kind][..],
                &channel.to_be_bytes(),
                &framed(payload),
                &[0xce],
            ]
            .concat(),
        );
    }

    /// A method is its class and its number.
    pub fn send(&mut self, channel: u16, method: [u16; 2], arguments: &[&[u8]]) {
        self.send_frame(
            METHOD,
            channel,
            &[
                method.map(u16::to_be_bytes).as_flattened(),
                &arguments.concat(),
            ]
            .concat(),
        );
    }

    pub fn publish(&mut self, channel: u16, queue: &str, body: &str) {
        self.send(
            channel,
            [60, 40],
            &[&[0, 0], &short_text(""), &short_text(queue), &[0]],
        );
        self.send_frame(
            2,
            channel,
            &[
                &[0, 60, 0, 0][..],
                &(body.len() as u64).to_be_bytes(),
                &[0, 0],
            ]
            .concat(),
        );
        self.send_frame(3, channel, body.as_bytes());
    }

    pub fn declare(&mut self, channel: u16, queue: &str) {
        self.send(
            channel,
            [50, 10],
            &[&[0, 0], &short_text(queue), &[2], &long_text("")],
        );
    }

    /// The next method and its channel. A close, or the end of the connection, is an error with its code and text.
    pub fn next_method(&mut self) -> Result<(u16, [u16; 2]), String> {
        let mut head = [0; 7];
        self.0
            .read_exact(&mut head)
            .map_err(|error| error.to_string())?;
        let mut payload = vec![0; u32::from_be_bytes(head[3..].try_into().unwrap()) as usize + 1];
        self.0.read_exact(&mut payload).unwrap();
        let number = |at: usize| u16::from_be_bytes([payload[at], payload[at + 1]]);
        match (head[0] == METHOD).then(|| [number(0), number(2)]) {
            None => self.next_method(),
            Some([10, 50] | [20, 40]) => Err(format!(
                "{} {}",
                number(4),
                String::from_utf8_lossy(&payload[7..][..payload[6].into()])
            )),
            Some(method) => Ok((u16::from_be_bytes([head[1], head[2]]), method)),
        }
    }

    /// Enters the vhost `/`, and opens channel 1.
    pub fn log_in(mut self, mechanism: &str, response: &str) -> Result<Self, String> {
        _ = self.0.write_all(b"AMQP\0\0\x09\x01");
        self.next_method()?;
        self.send(
            0,
            [10, 11],
            &[
                &long_text(""),
                &short_text(mechanism),
                &long_text(response),
                &short_text("en_US"),
            ],
        );
        self.next_method()?;
        self.send(0, [10, 31], &[&[0, 9, 0, 2, 0, 0, 0, 0]]);
        self.send(0, [10, 40], &[&short_text("/"), &[0, 0]]);
        self.next_method()?;
        self.open_channel(1).map(|()| self)
    }

    pub fn log_in_as(self, user: &str, password: &str) -> Result<Self, String> {
        self.log_in("PLAIN", &format!("\0{user}\0{password}"))
    }

    pub fn open_channel(&mut self, channel: u16) -> Result<(), String> {
        self.send(channel, [20, 10], &[&[0]]);
        self.next_method().map(drop)
    }
}
