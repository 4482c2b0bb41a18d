//! What a client can do on a connection, whichever protocol it speaks. Each call sends, and `next` brings the answers.

use async_trait::async_trait;
use bytes::BytesMut;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::socket::Socket;

#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    pub exchange: &'a str,
    pub key: &'a str,
    pub number: u64,
    /// Spaces after the number.
    pub padding: usize,
    pub priority: Option<u8>,
    pub delay_millis: Option<u32>,
    pub deduplicates: bool,
    pub is_broadcast: bool,
}

impl Outgoing<'_> {
    /// A JSON string.
    pub fn body(&self) -> String {
        format!(
            "\"{} {}{}\"",
            self.number,
            self.padding,
            " ".repeat(self.padding)
        )
    }
}

#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub prefetch: u16,
    pub offset: Option<u64>,
    pub is_exclusive: bool,
    /// This client asks for them only over the native protocol.
    pub wants_receipts: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Ack,
    Requeue,
    /// To the dead-letter exchange. Only AMQP has it.
    Reject,
}

pub struct Delivery {
    pub tag: Value,
    pub number: u64,
    pub size: usize,
    pub is_whole: bool,
    pub is_redelivered: bool,
    pub count: Option<u32>,
    pub offset: Option<u64>,
    /// The whole event, over the native protocol.
    pub fields: Value,
}

impl Delivery {
    /// `text` is a body without its quotes.
    pub fn of(tag: Value, text: &str, is_redelivered: bool) -> Self {
        let mut parts = text.splitn(2, ' ');
        let number = parts
            .next()
            .and_then(|part| part.parse().ok())
            .expect("a body starts with its number");
        let rest = parts.next().unwrap_or("0");
        let digits = rest.find(' ').unwrap_or(rest.len());
        let is_whole = rest[..digits].parse() == Ok(rest.len() - digits);
        Self {
            tag,
            number,
            size: text.len(),
            is_whole,
            is_redelivered,
            count: None,
            offset: None,
            fields: Value::Null,
        }
    }
}

pub enum Event {
    Delivery(Delivery),
    /// To the oldest request that has no answer. Only the native protocol gives a payload, and answers settlements.
    Done(Value),
    /// The same, for a publish that a full queue has refused.
    Full,
    Cancelled,
}

#[async_trait(?Send)]
pub trait Wire {
    fn publish(&mut self, message: Outgoing<'_>) -> Option<()>;

    async fn consume(&mut self, queue: &str, terms: Terms) -> Option<()>;

    /// Returns whether it will be answered.
    fn settle(&mut self, tag: &Value, verdict: Verdict) -> Option<bool>;

    /// `None` once the connection has ended, or any request has failed. Nothing is lost if it is dropped.
    async fn next(&mut self) -> Option<Event>;
}

/// Takes the next frame from `input`, once `length` can tell how long it is and all of it has come.
pub async fn read_frame(
    socket: &mut Socket,
    input: &mut BytesMut,
    length: fn(&[u8]) -> Option<usize>,
) -> Option<BytesMut> {
    loop {
        if let Some(length) = length(input).filter(|length| *length <= input.len()) {
            return Some(input.split_to(length));
        }
        input.reserve(4096);
        socket
            .read_buf(input)
            .await
            .ok()
            .filter(|count| *count > 0)?;
    }
}
