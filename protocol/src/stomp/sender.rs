//! Writes the server's frames.

use std::time::Duration;

use super::connect::Heartbeats;
use super::failure::Failure;
use super::version::Version;

/// RabbitMQ adds the line break too, and some clients read by lines.
pub const FRAME_END: &[u8] = b"\0\n";

pub struct Sender<'a> {
    pub output: &'a mut Vec<u8>,
    pub version: Version,
}

impl Sender<'_> {
    pub fn connected(&mut self, session: &str, heartbeats: Heartbeats) {
        let [to, from] = [heartbeats.to_client, heartbeats.from_client]
            .map(|interval| interval.as_ref().map_or(0, Duration::as_millis));
        let headers = [
            ("version", Some(self.version.name())),
            ("session", Some(session)),
            ("heart-beat", Some(&format!("{to},{from}"))),
            (
                "server",
                Some(concat!("Postern/", env!("CARGO_PKG_VERSION"))),
            ),
        ];
        self.frame("CONNECTED", &headers, "");
    }

    pub fn receipt(&mut self, id: &str) {
        self.frame("RECEIPT", &[("receipt-id", Some(id))], "");
    }

    /// `receipt` is the one that the refused frame has asked for.
    pub fn error(&mut self, failure: &Failure, receipt: Option<&str>) {
        let headers = [
            ("message", Some(failure.summary.as_str())),
            ("receipt-id", receipt),
            ("version", Some("1.0,1.1,1.2")),
            ("content-type", Some("text/plain")),
            ("content-length", Some(&failure.cause.len().to_string())),
        ];
        self.frame("ERROR", &headers, &failure.cause);
    }

    pub fn heartbeat(&mut self) {
        self.output.push(b'\n');
    }

    fn frame(&mut self, command: &str, headers: &[(&str, Option<&str>)], body: &str) {
        self.begin(command, headers);
        self.output
            .extend([b"\n", body.as_bytes(), FRAME_END].concat());
    }

    pub(super) fn begin(&mut self, command: &str, headers: &[(&str, Option<&str>)]) {
        self.output.extend(command.as_bytes());
        self.output.push(b'\n');
        for (name, value) in headers {
            value.iter().for_each(|value| self.header(name, value));
        }
    }

    /// One that has a NUL is left out, since a client would take that for the frame's end.
    pub(super) fn header(&mut self, name: &str, value: &str) {
        if name.is_empty() || name.contains('\0') || value.contains('\0') {
            return;
        }
        for (text, end) in [(name, b':'), (value, b'\n')] {
            for &byte in text.as_bytes() {
                // STOMP 1.0 has no escapes, yet a user's text must not end a name or a line.
                match (byte, self.version) {
                    (b'\n', _) => self.output.extend(br"\n"),
                    (b'\r', Version::V1_0 | Version::V1_2) => self.output.extend(br"\r"),
                    (b':', version) if version != Version::V1_0 || end == b':' => {
                        self.output.extend(br"\c")
                    }
                    (b'\\', Version::V1_1 | Version::V1_2) => self.output.extend(br"\\"),
                    _ => self.output.push(byte),
                }
            }
            self.output.push(end);
        }
    }
}
