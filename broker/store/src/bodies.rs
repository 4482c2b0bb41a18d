//! How a statement writes messages: each row has the end of its body, and names the parts that hold the rest.

use postern_protocol::{BodyKey, Message};
use postern_queue::{PART_BYTES, Seq, bytes_in_parts};

use crate::parameters::{Parameters, RowSet};

/// What a row says of its message. All of it is null where the statement copies a stored row's.
#[derive(Clone, Copy, Default)]
pub struct RowContents<'a> {
    pub properties: Option<&'a [u8]>,
    pub body: Option<&'a [u8]>,
    pub bytes_in_parts: Option<u64>,
    pub key: Option<BodyKey>,
}

/// The large bodies of one statement.
#[derive(Default)]
pub struct Bodies<'a> {
    new: Vec<(BodyKey, &'a [u8])>,
    /// Those that are stored already, each with the queue that relies on that.
    pub reused: Vec<(u64, BodyKey)>,
}

impl<'a> Bodies<'a> {
    pub fn place(
        &mut self,
        queue: u64,
        message: &'a Message,
        new_key: impl FnOnce() -> BodyKey,
    ) -> RowContents<'a> {
        let (parts, rest) = message.body().split_at(bytes_in_parts(message));
        let key = (!parts.is_empty()).then(|| match message.stored_body() {
            Some(key) => {
                self.reused.push((queue, key));
                key
            }
            None => {
                let key = new_key();
                self.new.push((key, parts));
                key
            }
        });
        RowContents {
            properties: Some(message.properties()),
            body: Some(rest),
            bytes_in_parts: key.map(|_| parts.len() as u64),
            key,
        }
    }

    /// A row of `postern.messages` does not name a body of its own.
    pub fn place_in_queue(
        &mut self,
        queue: u64,
        seq: Seq,
        message: &'a Message,
    ) -> RowContents<'a> {
        let own = BodyKey {
            origin: queue,
            number: seq,
        };
        let contents = self.place(queue, message, || own);
        RowContents {
            key: contents.key.filter(|key| *key != own),
            ..contents
        }
    }

    /// The set `parts`.
    pub fn add_parts(&self, parameters: &mut Parameters) {
        let parts = self.new.iter().flat_map(|&(key, parts)| {
            let numbered = (0..).zip(parts.chunks(PART_BYTES));
            numbered.map(move |(number, bytes)| (key, number, bytes))
        });
        parameters
            .set("parts", parts.collect())
            .number("body_origin", |(key, ..)| key.origin)
            .number("body_number", |(key, ..)| key.number)
            .number("part", |(_, number, _)| *number)
            .column("bytes", |(.., bytes)| *bytes);
    }
}

impl<R> RowSet<'_, R> {
    pub fn contents<'v>(self, of: impl Fn(&R) -> RowContents<'v>) -> Self {
        self.sparse("bytes_in_parts", |row| of(row).bytes_in_parts)
            .sparse("body_origin", |row| of(row).key.map(|key| key.origin))
            .sparse("body_number", |row| of(row).key.map(|key| key.number))
            .column("properties", |row| of(row).properties)
            .column("body", |row| of(row).body)
    }
}
