//! A connection.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use super::packet::{
    CONNACK, DISCONNECT, Hello, PINGREQ, PINGRESP, PUBACK, Packet, Publish, SUBACK,
};
use crate::PATIENCE;

pub struct Device<S = TcpStream> {
    pub stream: S,
    input: Vec<u8>,
    taken: usize,
    pub has_session: bool,
}

impl Device {
    #[track_caller]
    pub fn connect(address: &str, hello: Hello<'_>) -> Self {
        Self::try_connect(address, hello).expect("the client is not let in")
    }

    pub fn try_connect(address: &str, hello: Hello<'_>) -> Option<Self> {
        let socket = TcpStream::connect(address).ok()?;
        socket
            .set_read_timeout(Some(PATIENCE))
            .and(socket.set_nodelay(true))
            .ok()?;
        Self::over(socket, hello)
    }
}

impl<S: Read + Write> Device<S> {
    pub fn over(stream: S, hello: Hello<'_>) -> Option<Self> {
        let mut device = Self {
            stream,
            input: Vec::new(),
            taken: 0,
            has_session: false,
        };
        device.send(&Packet::connect(hello));
        let answer = device
            .read()
            .ok()
            .filter(|answer| answer.first_byte == CONNACK && answer.body[1] == 0)?;
        device.has_session = answer.body[0] == 1;
        Some(device)
    }

    /// A failure shows in the next read.
    pub fn send(&mut self, packet: &Packet) {
        self.send_all([packet]);
    }

    pub fn send_all<'a>(&mut self, packets: impl IntoIterator<Item = &'a Packet>) {
        _ = self.stream.write_all(&Vec::from_iter(
            packets.into_iter().flat_map(Packet::encoded),
        ));
    }

    /// One that has been read from the socket already.
    pub fn buffered(&mut self) -> Option<Packet> {
        let rest = &self.input[self.taken..];
        let whole = rest.get(..Packet::length(rest)?)?;
        self.taken += whole.len();
        Some(Packet::decode(whole))
    }

    /// A timeout loses nothing.
    pub fn read(&mut self) -> io::Result<Packet> {
        loop {
            if let Some(packet) = self.buffered() {
                return Ok(packet);
            }
            self.input.drain(..std::mem::take(&mut self.taken));
            let mut chunk = [0; 64 << 10];
            match self.stream.read(&mut chunk)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.input.extend_from_slice(&chunk[..count]),
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, first_byte: u8) -> Packet {
        let packet = self.read().unwrap();
        assert_eq!(
            packet.first_byte,
            first_byte,
            "{}",
            String::from_utf8_lossy(&packet.body)
        );
        packet
    }

    #[track_caller]
    pub fn ask(&mut self, packet: &Packet, answer: u8) -> Packet {
        self.send(packet);
        self.expect(answer)
    }

    /// Also shows that nothing else has been sent.
    #[track_caller]
    pub fn ping(&mut self) {
        self.ask(&Packet::new(PINGREQ, &[]), PINGRESP);
    }

    #[track_caller]
    pub fn subscribe(&mut self, filter: &str, qos: u8) {
        assert_eq!(
            self.ask(&Packet::subscribe(filter, qos), SUBACK)
                .body
                .last(),
            Some(&qos)
        );
    }

    /// At QoS 1. Returns the reason code.
    #[track_caller]
    pub fn publish(&mut self, topic: &str, payload: &str) -> u8 {
        self.ask(&Publish::new(topic, payload, 1).packet(), PUBACK)
            .body
            .get(2)
            .copied()
            .unwrap_or(0)
    }

    #[track_caller]
    pub fn delivery(&mut self) -> Publish {
        let packet = self.read().unwrap();
        packet
            .as_publish()
            .unwrap_or_else(|| panic!("{packet:?} is no delivery"))
    }

    /// Of QoS 1.
    #[track_caller]
    pub fn take_acked(&mut self) -> Publish {
        let delivery = self.delivery();
        self.send(&Packet::about(PUBACK, delivery.id));
        delivery
    }

    /// The reason code and the rest of the DISCONNECT that ends the connection.
    #[track_caller]
    pub fn ending(mut self) -> (u8, String) {
        let Packet { body, .. } = self.expect(DISCONNECT);
        assert!(self.read().is_err());
        (body[0], String::from_utf8_lossy(&body).into_owned())
    }

    /// Returns once the node has closed the connection.
    pub fn disconnect(mut self) {
        self.send(&Packet::new(DISCONNECT, &[]));
        while self.read().is_ok() {}
    }
}
