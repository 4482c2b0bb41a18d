//! Writes messages as JSON in pieces, so that a large broadcast is not held once more for each of its readers.

use std::iter::once;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{JsonMessage, Standing, Topic};
use crate::Message;

/// A multiple of three, so that pieces of base64 join without padding.
const PIECE_BYTES: usize = 3 << 12;

/// Without `as_array` there must be exactly one message.
pub fn render(
    topic: Topic,
    messages: Vec<(Message, Standing)>,
    as_array: bool,
) -> impl Iterator<Item = String> {
    let object = move |(index, (message, standing)): (usize, (Message, Standing))| {
        let envelope = JsonMessage::envelope(&topic, &message, standing);
        let envelope = serde_json::to_string(&envelope).unwrap_or_default();
        let comma = if index > 0 { "," } else { "" };
        let fields = envelope.strip_suffix('}').unwrap_or_default();
        once(format!("{comma}{fields},\"payload\":\""))
            .chain(payload(message))
            .chain(once("\"}".into()))
    };
    let objects = messages.into_iter().enumerate().flat_map(object);
    let [open, close] = ["[", "]"].map(|bracket| as_array.then(|| bracket.to_owned()));
    open.into_iter().chain(objects).chain(close)
}

fn payload(message: Message) -> impl Iterator<Item = String> {
    let is_text = str::from_utf8(message.body()).is_ok();
    let base64 = pieces(message.clone(), |rest| {
        let length = rest.len().min(PIECE_BYTES);
        (length, BASE64_STANDARD.encode(&rest[..length]))
    });
    let text = pieces(message, |rest| {
        let mut chunks = rest[..rest.len().min(PIECE_BYTES)].utf8_chunks();
        let text = chunks.next().map_or("", |chunk| chunk.valid());
        let quoted = serde_json::Value::from(text).to_string();
        (text.len(), quoted[1..quoted.len() - 1].to_owned())
    });
    let text = is_text.then(|| once("\",\"payload_text\":\"".into()).chain(text));
    base64.chain(text.into_iter().flatten())
}

/// `encode` takes some of what is left of the body, and says how much.
fn pieces(message: Message, encode: fn(&[u8]) -> (usize, String)) -> impl Iterator<Item = String> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (length, piece) =
            encode(Some(&message.body()[done..]).filter(|rest| !rest.is_empty())?);
        done += length;
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Draft, MessageId, Timestamp, lenient};

    #[test]
    fn any_body_survives_its_pieces_and_a_return() {
        let long = "é\"\n€𝄞".repeat(PIECE_BYTES / 3);
        for body in [&b""[..], b"\xff\0", long.as_bytes(), &long.as_bytes()[1..]] {
            let draft = Draft {
                body,
                ..Draft::default()
            };
            let message = Message::new(MessageId::from_random(9), Timestamp(5000), draft);
            let standing = Standing {
                failures: 2,
                expires_at: Some(Timestamp(9000)),
                ..Standing::default()
            };
            let topic = Topic::try_from("a/b".to_owned()).unwrap();
            let text: String = render(topic, vec![(message.clone(), standing); 2], true).collect();
            let [first, second]: [Value; 2] = serde_json::from_str(&text).unwrap();
            assert_eq!(first, second);
            assert_eq!(first["payload_text"], json!(str::from_utf8(body).ok()));

            let sent_back: JsonMessage = lenient::from_value(first).unwrap();
            let back = sent_back.returned(Timestamp(0)).unwrap();
            assert_eq!((back.failures, back.expires_at), (2, standing.expires_at));
            assert_eq!(back.message.id(), message.id());
            assert_eq!(back.message.body(), body);
            assert_eq!(back.message.created_at(), message.created_at());
        }
    }
}
