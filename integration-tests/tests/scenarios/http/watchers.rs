//! Clients of server-sent events and of the WebSocket.

use std::io::{BufRead, BufReader, Lines};
use std::net::TcpStream;

use postern_integration_tests::{PATIENCE, Web};
use serde_json::Value;
use tungstenite::{Message, WebSocket};
use ureq::BodyReader;

#[derive(Debug, Default)]
pub struct Event {
    pub name: Option<String>,
    pub id: Option<String>,
    pub data: Value,
}

pub struct EventStream {
    pub connected: Event,
    lines: Lines<BufReader<BodyReader<'static>>>,
}

impl EventStream {
    pub fn open(web: &Web, path: &str) -> Self {
        Self::after(web, path, "")
    }

    pub fn after(web: &Web, path: &str, last_id: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .timeout_global(Some(2 * PATIENCE));
        let request = config
            .build()
            .new_agent()
            .get(format!("{}/stream/{path}", web.url));
        let response = request.header("Last-Event-ID", last_id).call().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut stream = Self {
            connected: Event::default(),
            lines: BufReader::new(response.into_body().into_reader()).lines(),
        };
        stream.connected = stream.next().unwrap();
        assert_eq!(stream.connected.data["status"], "connected");
        stream
    }

    /// Of the next event, which must be a message.
    #[track_caller]
    pub fn text(&mut self) -> String {
        let event = self.next().unwrap();
        event.data["payload_text"]
            .as_str()
            .unwrap_or_else(|| panic!("{event:?}"))
            .to_owned()
    }
}

impl Iterator for EventStream {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let mut event = Event::default();
        loop {
            match self.lines.next()?.unwrap().split_once(": ") {
                Some(("event", name)) => event.name = Some(name.to_owned()),
                Some(("id", id)) => event.id = Some(id.to_owned()),
                Some(("data", json)) => event.data = serde_json::from_str(json).unwrap(),
                _ if event.data.is_null() => {}
                _ => return Some(event),
            }
        }
    }
}

pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    pub fn open(web: &Web, query: &str) -> Self {
        let address = web.url.strip_prefix("http://").unwrap();
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(
            tungstenite::client(format!("ws://{address}/ws{query}"), stream)
                .unwrap()
                .0,
        )
    }

    pub fn send(&mut self, command: Value) {
        self.0.send(command.to_string().into()).unwrap();
    }

    /// Returns what comes next.
    pub fn ask(&mut self, command: Value) -> Value {
        self.send(command);
        self.read().unwrap()
    }

    /// Fails with the code and the reason of a close.
    pub fn read(&mut self) -> Result<Value, (u16, String)> {
        loop {
            match self.0.read().unwrap() {
                Message::Text(json) => return Ok(serde_json::from_str(&json).unwrap()),
                Message::Close(Some(close)) => {
                    return Err((close.code.into(), close.reason.to_string()));
                }
                _ => {}
            }
        }
    }
}
