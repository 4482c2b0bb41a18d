//! Publishes against the deliveries that they become, and against damaged input.

use proptest::prelude::*;

use super::client::{Incoming, write_command};
use super::*;
use crate::encoding::tests::{ENCODINGS, encoded, json_values, seeded};
use crate::encoding::{Binary, Encoding, Raw};
use crate::{Draft, Message, MessageId, Timestamp, Value};

fn delivery_frame(message: &Message, queue: &str, encoding: Encoding) -> Vec<u8> {
    let tag = Tag {
        connection: u64::MAX,
        number: u64::MAX,
    };
    let mut out = Vec::new();
    Delivered {
        consumer_tag: tag,
        delivery_tag: tag,
        queue,
        delivery_count: u32::MAX,
        offset: Some(u64::MAX),
        redelivered: false,
        message,
    }
    .write(&mut out, encoding);
    out.split_off(frame::PREFIX_LEN)
}

fn publish_frame(encoding: Encoding, body: impl crate::encoding::Encode) -> Vec<u8> {
    let mut out = Vec::new();
    write_command(&mut out, encoding, Verb::Publish, "r1", |payload| {
        payload
            .field("exchangeName", "")
            .field("routingKey", "jobs")
            .field("message", body);
    });
    out.split_off(frame::PREFIX_LEN)
}

fn published(encoding: Encoding, frame: &[u8]) -> Message {
    let Ok(Command::Publish(publish)) = Request::parse(encoding, frame).unwrap().command() else {
        panic!()
    };
    Message::new(MessageId::from_random(0), Timestamp(0), publish.draft())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_body_published_in_either_encoding_reaches_a_json_consumer(body in json_values()) {
        for encoding in ENCODINGS {
            let message = published(encoding, &publish_frame(encoding, &body));
            let frame = delivery_frame(&message, "jobs", Encoding::Json);
            let delivered: serde_json::Value = serde_json::from_slice(&frame).unwrap();
            prop_assert_eq!(&Value::from(delivered["payload"]["body"].clone()), &body);
        }
    }

    #[test]
    fn binary_bodies_pass_byte_for_byte(sent in any::<Vec<u8>>()) {
        let encoding = Encoding::MessagePack;
        let frame = delivery_frame(&published(encoding, &publish_frame(encoding, Binary(&sent))), "jobs", encoding);
        let intact = matches!(Incoming::parse(encoding, &frame), Some(Incoming::Delivery { body, .. }) if body == sent);
        prop_assert!(intact);
    }

    #[test]
    fn a_damaged_frame_is_refused_or_yields_a_well_formed_delivery(
        body in json_values(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..3),
    ) {
        for encoding in ENCODINGS {
            let mut frame = publish_frame(encoding, &body);
            damage.iter().for_each(|(position, byte)| *position.get_mut(&mut frame) = *byte);
            if Request::parse(encoding, &frame).is_ok_and(|request| request.command().is_ok()) {
                let delivery = delivery_frame(&published(encoding, &frame), "jobs", Encoding::Json);
                prop_assert!(Raw::parse(Encoding::Json, &delivery).is_ok());
            }
        }
    }

    #[test]
    fn an_admitted_message_fits_the_frame(byte in prop_oneof![Just(1_u8), Just(b'7')], size in 0..16_000_usize) {
        let worst_name = "\u{1}".repeat(255);
        let headers = encoded(crate::Table::from([("h".into(), Value::Text("\u{1}".repeat(size / 50)))]), ENCODINGS[1]);
        let headers = Raw::parse(ENCODINGS[1], &headers).ok();
        let draft = Draft { routing_key: &worst_name, headers, body: &vec![byte; size], ..Draft::default() };
        let message = Message::new(MessageId::from_random(0), Timestamp(u64::MAX), draft);
        for encoding in ENCODINGS {
            let limit = FrameLimit { encoding, max_size: frame::SMALLEST_MAX_SIZE };
            let length = delivery_frame(&message, &worst_name, encoding).len();
            if limit.admits(&message) {
                prop_assert!(length <= limit.max_size);
            } else {
                // Only JSON uses up the bytes that are kept for an escaped queue name.
                let margin = if encoding == Encoding::Json { 512 } else { 2048 };
                prop_assert!(length > limit.max_size - margin);
            }
        }
    }
}

#[test]
fn a_frame_waits_until_it_is_whole_and_a_bad_length_fails_at_once() {
    assert_eq!(frame::peek(b"\0\0\0", 8), Ok(None));
    assert_eq!(frame::peek(b"\0\0\0\x02a", 8), Ok(None));
    assert_eq!(frame::peek(b"\0\0\0\x02abc", 8), Ok(Some(&b"ab"[..])));
    assert!(frame::peek(b"\0\0\0\0", 8).is_err());
    assert!(frame::peek(b"\0\0\0\x09", 8).is_err());
}
