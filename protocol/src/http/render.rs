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
    let objects = messages
        .into_iter()
        .enumerate()
        .flat_map(move |(index, (message, standing))| {
            let envelope =
                serde_json::to_string(&JsonMessage::envelope(&topic, &message, standing))
                    .unwrap_or_default();
            let (comma, fields) = (
                if index > 0 { "," } else { "" },
                envelope.strip_suffix('}').unwrap_or_default(),
            );
            once(format!("{comma}{fields},\"payload\":\""))
                .chain(payload(message))
                .chain(once("\"}".into()))
        });
    as_array
        .then(|| "[".into())
        .into_iter()
        .chain(objects)
        .chain(as_array.then(|| "]".into()))
}

fn payload(message: Message) -> impl Iterator<Item = String> {
    let is_text = str::from_utf8(message.body()).is_ok();
    let base64 = pieces(message.clone(), |rest| {
        let length = rest.len().min(PIECE_BYTES);
        (length, BASE64_STANDARD.encode(&rest[..length]))
    });
    let text = pieces(message, |rest| {
        let text = rest[..rest.len().min(PIECE_BYTES)]
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid());
        let quoted = serde_json::Value::from(text).to_string();
        (text.len(), quoted[1..quoted.len() - 1].to_owned())
    });
    base64.chain(
        is_text
            .then(|| once("\",\"payload_text\":\"".into()).chain(text))
            .into_iter()
            .flatten(),
    )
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
            let message = Message::new(
                MessageId::from_random(9),
                Timestamp(5000),
                Draft {
                    body,
                    ..Draft::default()
                },
            );
            let standing = Standing {
                failures: 2,
                expires_at: Some(Timestamp(9000)),
                due_at: None,
            };
            let topic = Topic::try_from("a/b".to_owned()).unwrap();
            let text: String = render(topic, vec![(message.clone(), standing); 2], true).collect();
            let [first, second]: [Value; 2] = serde_json::from_str(&text).unwrap();
            assert_eq!(
                (&first, &first["payload_text"]),
                (&second, &json!(str::from_utf8(body).ok()))
            );

            let back = lenient::from_value::<JsonMessage>(first)
                .unwrap()
                .returned(Timestamp(0))
                .unwrap();
            assert_eq!((back.failures, back.expires_at), (2, standing.expires_at));
            assert_eq!(
                (back.message.id(), back.message.body()),
                (message.id(), body)
            );
            assert_eq!(back.message.created_at(), message.created_at());
        }
    }
}
