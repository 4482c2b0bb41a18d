//! A native client that shares no code with the broker.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::PATIENCE;

#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: String,
    pub message: String,
}

impl Refusal {
    /// Its code without `ERR_`, and words of its message.
    #[track_caller]
    pub fn assert(self, code: &str, words: &[&str]) {
        assert!(
            self.code[4..] == *code && words.iter().all(|word| self.message.contains(word)),
            "{self:?}"
        );
    }
}

pub struct Client {
    reader: BufReader<TcpStream>,
    last_id: u64,
    responses: HashMap<String, Value>,
    events: VecDeque<Value>,
}

pub fn framed(contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as u32).to_be_bytes(), contents].concat()
}

impl Client {
    pub fn open(address: &str) -> Self {
        Self::on(TcpStream::connect(address).unwrap())
    }

    pub fn on(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            reader: BufReader::new(stream),
            last_id: 0,
            responses: HashMap::new(),
            events: VecDeque::new(),
        }
    }

    pub fn log_in(address: &str, vhost: &str, user: &str, password: &str) -> Result<Self, Refusal> {
        let mut client = Self::open(address);
        client.call("CONNECT", json!({ "clientName": "test", "vhost": vhost }))?;
        client.call("AUTH", json!({ "username": user, "password": password }))?;
        Ok(client)
    }

    /// Logged in as guest, with these keys in CONNECT.
    pub fn with_options(address: &str, mut options: Value) -> Self {
        let mut client = Self::open(address);
        options["clientName"] = json!("test");
        client.ok("CONNECT", options);
        client.ok("AUTH", json!({ "username": "guest", "password": "guest" }));
        client
    }

    pub fn stream(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    pub fn write(&self, bytes: &[u8]) {
        self.stream().write_all(bytes).unwrap();
    }

    pub fn envelope(id: u64, command: &str, payload: Value) -> Value {
        json!({ "version": 1, "type": "COMMAND", "command": command, "requestId": id.to_string(), "payload": payload })
    }

    /// Returns the request's id, without waiting for its response.
    pub fn send(&mut self, command: &str, payload: Value) -> u64 {
        self.try_send(command, payload).unwrap()
    }

    pub fn try_send(&mut self, command: &str, payload: Value) -> io::Result<u64> {
        self.last_id += 1;
        let frame = framed(
            Self::envelope(self.last_id, command, payload)
                .to_string()
                .as_bytes(),
        );
        self.stream().write_all(&frame).map(|()| self.last_id)
    }

    /// `None` once the connection has ended.
    #[track_caller]
    pub fn read_bytes(&mut self) -> Option<Vec<u8>> {
        let mut read = |length: usize| {
            let mut bytes = vec![0; length];
            match self.reader.read_exact(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    panic!("the broker sent nothing")
                }
                read => read.ok().map(|()| bytes),
            }
        };
        let length = u32::from_be_bytes(read(4)?.try_into().unwrap());
        read(length as usize)
    }

    #[track_caller]
    pub fn read_frame(&mut self) -> Option<Value> {
        self.events
            .pop_front()
            .or_else(|| Some(serde_json::from_slice(&self.read_bytes()?).unwrap()))
    }

    #[track_caller]
    fn sort_one_frame(&mut self) {
        let Some(bytes) = self.read_bytes() else {
            panic!("the connection ended after {:?}", self.events.back())
        };
        let frame: Value = serde_json::from_slice(&bytes).unwrap();
        assert_eq!(frame["version"], 1);
        match frame["type"].as_str().unwrap() {
            "RESPONSE" => {
                _ = self
                    .responses
                    .insert(frame["requestId"].as_str().unwrap().to_owned(), frame)
            }
            kind => {
                assert_eq!(kind, "EVENT");
                self.events.push_back(frame);
            }
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Result<Value, Refusal> {
        let mut frame = loop {
            match self.responses.remove(&id.to_string()) {
                Some(frame) => break frame,
                None => self.sort_one_frame(),
            }
        };
        let text = |key: &str| frame["error"][key].as_str().unwrap().to_owned();
        match frame["success"].as_bool().unwrap() {
            true => Ok(frame["payload"].take()),
            false => Err(Refusal {
                code: text("code"),
                message: text("message"),
            }),
        }
    }

    /// Whether the response had been sent by the time that a heartbeat was answered.
    pub fn is_answered(&mut self, id: u64) -> bool {
        self.ok("HEARTBEAT", json!({}));
        self.responses.contains_key(&id.to_string())
    }

    /// The same for any event.
    pub fn has_event(&mut self) -> bool {
        self.ok("HEARTBEAT", json!({}));
        !self.events.is_empty()
    }

    #[track_caller]
    pub fn call(&mut self, command: &str, payload: Value) -> Result<Value, Refusal> {
        let id = self.send(command, payload);
        self.response(id)
    }

    #[track_caller]
    pub fn ok(&mut self, command: &str, payload: Value) -> Value {
        self.call(command, payload).unwrap()
    }

    /// The code of the error that must follow, without `ERR_`.
    #[track_caller]
    pub fn refused(&mut self, command: &str, payload: Value) -> String {
        let refusal = self.call(command, payload).unwrap_err();
        assert!(!refusal.message.is_empty());
        refusal.code.strip_prefix("ERR_").unwrap().to_owned()
    }

    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        while self.events.is_empty() {
            self.sort_one_frame();
        }
        let mut event = self.events.pop_front().unwrap();
        assert_eq!(event["event"], name, "{event}");
        event["payload"].take()
    }

    #[track_caller]
    pub fn declare(&mut self, queue: &str) {
        self.ok("QUEUE_DECLARE", json!({ "name": queue }));
    }

    #[track_caller]
    pub fn declare_with(&mut self, queue: &str, arguments: Value) {
        self.ok(
            "QUEUE_DECLARE",
            json!({ "name": queue, "arguments": arguments }),
        );
    }

    /// `options` are more keys of the payload.
    #[track_caller]
    pub fn publish_with(
        &mut self,
        queue: &str,
        message: impl Into<Value>,
        mut options: Value,
    ) -> Result<Value, Refusal> {
        (
            options["exchangeName"],
            options["routingKey"],
            options["message"],
        ) = (json!(""), json!(queue), message.into());
        self.call("PUBLISH", options)
    }

    /// Declares the exchange, and binds the queues with an empty key.
    #[track_caller]
    pub fn declare_fanout(&mut self, exchange: &str, queues: &[&str]) {
        self.ok(
            "EXCHANGE_DECLARE",
            json!({ "name": exchange, "type": "fanout" }),
        );
        for queue in queues {
            self.ok(
                "BIND",
                json!({ "exchangeName": exchange, "queueName": queue }),
            );
        }
    }

    pub fn begin_publish(&mut self, queue: &str, message: impl Into<Value>) -> u64 {
        self.send(
            "PUBLISH",
            json!({ "exchangeName": "", "routingKey": queue, "message": message.into() }),
        )
    }

    #[track_caller]
    pub fn publish(&mut self, queue: &str, message: impl Into<Value>) {
        self.publish_all(queue, [message]);
    }

    #[track_caller]
    pub fn publish_all(
        &mut self,
        queue: &str,
        messages: impl IntoIterator<Item = impl Into<Value>>,
    ) {
        let mut messages = messages.into_iter().peekable();
        while messages.peek().is_some() {
            let ids: Vec<_> = messages
                .by_ref()
                .take(500)
                .map(|message| self.begin_publish(queue, message))
                .collect();
            ids.into_iter()
                .for_each(|id| assert_eq!(self.response(id).unwrap()["routedQueues"], 1));
        }
    }

    /// Returns the consumer's tag.
    #[track_caller]
    pub fn consume(&mut self, queue: &str, prefetch: u32) -> Value {
        self.ok(
            "CONSUME",
            json!({ "queueName": queue, "prefetch": prefetch }),
        )["consumerTag"]
            .take()
    }

    #[track_caller]
    pub fn delivery(&mut self) -> Value {
        self.event("MESSAGE_DELIVERED")
    }

    #[track_caller]
    pub fn ack(&mut self, delivery: &Value) {
        self.ok("ACK", json!({ "deliveryTag": delivery["deliveryTag"] }));
    }

    #[track_caller]
    pub fn take_acked(&mut self) -> Value {
        let delivery = self.delivery();
        self.ack(&delivery);
        delivery
    }

    #[track_caller]
    pub fn nack(&mut self, delivery: &Value, requeue: bool) -> Value {
        self.ok(
            "NACK",
            json!({ "deliveryTag": delivery["deliveryTag"], "requeue": requeue }),
        )
    }

    /// Takes and acknowledges everything in the queue, up to a marker that this publishes.
    #[track_caller]
    pub fn drain(&mut self, queue: &str) -> Vec<Value> {
        const MARKER: &str = "the end of the queue";
        self.publish(queue, MARKER);
        let tag = self.consume(queue, 500);
        let mut bodies = Vec::new();
        loop {
            let mut delivery = self.delivery();
            self.send("ACK", json!({ "deliveryTag": delivery["deliveryTag"] }));
            match delivery["body"].take() {
                body if body == MARKER => break,
                body => bodies.push(body),
            }
        }
        self.ok("CANCEL", json!({ "consumerTag": tag }));
        bodies
    }
}
