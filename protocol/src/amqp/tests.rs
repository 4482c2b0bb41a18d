//! The codec against itself, against damaged input, and against the `amq-protocol` crate.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::types::generation::{GenError, INVALID_VALUE};
use proptest::prelude::*;

use super::content::{Published, delivered_properties};
use super::frame::{ContentHeader, Frame, Kind, OVERHEAD, SMALLEST_MAX_SIZE, Sender};
use super::wire::MAX_DEPTH;
use super::*;
use crate::encoding::tests::seeded;
use crate::{MessageId, Table, Timestamp, Value, table};

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        any::<u64>().prop_map(Value::Timestamp),
        (-1e300..1e300).prop_map(Value::Float),
        ".{0,8}".prop_map(Value::Text),
        any::<Vec<u8>>().prop_map(|bytes| Value::Bytes(bytes.into())),
    ];
    scalar.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            prop::collection::btree_map("[^\0]{0,8}", inner, 0..4).prop_map(Value::Table),
        ]
    })
}

fn tables() -> impl Strategy<Value = Table> {
    prop::collection::btree_map("[a-z-]{0,8}", value(), 0..5)
}

fn frames_of(max_size: usize, send: impl FnOnce(&mut Sender<'_>)) -> Vec<u8> {
    let mut output = Vec::new();
    send(&mut Sender {
        output: &mut output,
        channel: 1,
        max_size,
    });
    output
}

/// What the other crate writes after reading this frame. It reads a NUL in a short string, but will not write one.
fn through_the_other_crate(bytes: &[u8]) -> Option<Vec<u8>> {
    let (rest, frame): (&[u8], AMQPFrame) = parse_frame(bytes).unwrap();
    assert!(rest.is_empty());
    match gen_frame(&frame)(WriteContext::from(Vec::new())) {
        Err(GenError::CustomError(INVALID_VALUE)) => None,
        written => Some(written.unwrap().into_inner().0),
    }
}

/// Every method, with its fields read from as many of `filler`'s bytes as it takes.
fn methods(filler: &[u8]) -> Vec<Vec<u8>> {
    let ids = [10_u16, 20, 30, 40, 50, 60, 85, 90]
        .into_iter()
        .flat_map(|class| (0..=120_u16).map(move |method| (class, method)));
    let payloads = ids.filter_map(|(class, method)| {
        let id = [class.to_be_bytes(), method.to_be_bytes()].concat();
        let mut payloads = (0..filler.len()).map(|length| [&id, &filler[..length]].concat());
        payloads.find(|payload| Method::parse(payload).is_ok())
    });
    payloads.collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_table_survives_both_codecs(original in tables()) {
        let encoded = encode_table(&original);
        prop_assert_eq!(&FieldTable(&encoded).to_table().unwrap(), &original);
        let method = Method::QueueUnbind { queue: "q", exchange: "x", routing_key: "k", arguments: FieldTable(&encoded) };
        let frame = frames_of(usize::MAX, |sender| sender.method(method));
        prop_assert_eq!(through_the_other_crate(&frame), Some(frame));
    }

    #[test]
    fn a_method_is_written_as_it_was_read_and_as_the_other_crate_writes_it(
        filler in prop::collection::vec(prop_oneof![6 => Just(0_u8), 2 => 1..4_u8, 1 => 0..128_u8], 40),
    ) {
        for payload in methods(&filler) {
            let method = Method::parse(&payload).unwrap();
            let channel = (MethodId::of(&payload).class != 10).into();
            let frame = frames_of(usize::MAX, |sender| sender.on(channel).method(method));
            prop_assert!(Method::parse(Frame::peek(&frame, 4096).unwrap().unwrap().payload) == Ok(method));
            // The other crate forgets the fields of these that RabbitMQ ignores or refuses.
            if !matches!(method, Method::ConnectionOpen { .. } | Method::BasicQos { prefetch_size: 1.., .. } | Method::AccessRequest { .. } | Method::AccessRequestOk { .. }) {
                prop_assert_eq!(through_the_other_crate(&frame).unwrap_or(frame.clone()), frame);
            }
        }
    }

    #[test]
    fn content_keeps_every_byte_in_frames_of_any_size(
        headers in prop::option::of(tables()),
        texts in prop::array::uniform4(prop::option::of("[ -~]{0,40}")),
        (priority, timestamp) in any::<(Option<u8>, Option<u64>)>(),
        (size, max_size) in (0..20_000_usize, SMALLEST_MAX_SIZE..9000),
    ) {
        let headers = headers.as_ref().map(encode_table);
        let body = vec![7; size];
        let [content_type, correlation_id, kind, app_id] = texts.each_ref().map(|text| text.as_deref().map(str::as_bytes));
        let headers = headers.as_deref().map(FieldTable);
        let properties = Properties { content_type, headers, priority, correlation_id, timestamp, kind, app_id, ..Properties::default() };
        let published = Published { exchange: "", routing_key: "", properties, body: &body };
        let message = published.into_message(MessageId::from_random(0), Timestamp(0)).unwrap();
        let output = frames_of(max_size, |sender| sender.content(&delivered_properties(&message, None), message.body()));

        let first = Frame::peek(&output, usize::MAX).unwrap().unwrap();
        let header = ContentHeader::parse(first.payload).unwrap();
        prop_assert_eq!((header.body_size, Properties::parse(header.properties)), (size as u64, Ok(properties)));
        prop_assert_eq!(through_the_other_crate(&output[..first.size()]).unwrap(), &output[..first.size()]);
        let mut rest = &output[first.size()..];
        let mut received = Vec::new();
        while let Some(frame) = Frame::peek(rest, max_size - OVERHEAD).unwrap() {
            prop_assert!(frame.kind == Kind::Body && !frame.payload.is_empty());
            received.extend_from_slice(frame.payload);
            rest = &rest[frame.size()..];
        }
        prop_assert_eq!((received, rest.len()), (body, 0));
    }

    #[test]
    fn damaged_headers_are_refused_or_can_be_edited(
        original in tables(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut encoded = encode_table(&table([("inner", Value::Table(original))]));
        for (index, byte) in damage {
            *index.get_mut(&mut encoded) = byte;
        }
        if let Ok(mut expected) = FieldTable(&encoded).to_table() {
            let change = table([("added", Value::Int(1))]);
            let edited = FieldTable(&encoded).edited(&change, &[]);
            expected.extend(change);
            prop_assert_eq!(FieldTable(&edited).to_table(), Ok(expected));
        }
    }

    #[test]
    fn a_frame_is_whole_or_awaited_but_never_misread(payload in any::<Vec<u8>>(), cut in any::<prop::sample::Index>()) {
        let frame = frames_of(usize::MAX, |sender| sender.method(Method::ConnectionSecure { challenge: &payload }));
        prop_assert!(Frame::peek(&frame[..cut.index(frame.len())], 4096).unwrap().is_none());
        prop_assert_eq!(Frame::peek(&frame, 4096).unwrap().unwrap().size(), frame.len());
        // The length alone is enough to refuse it.
        prop_assert!(Frame::peek(&frame[..7], payload.len()).is_err());
    }
}

#[test]
fn there_are_as_many_methods_as_rabbitmq_has() {
    assert_eq!(methods(&[0; 40]).len(), 66);
}

#[test]
fn integers_of_every_width_are_equal_by_value() {
    for encoded in [
        &b"b\x07"[..],
        b"B\x07",
        b"s\0\x07",
        b"u\0\x07",
        b"I\0\0\0\x07",
        b"i\0\0\0\x07",
        b"L\0\0\0\0\0\0\0\x07",
    ] {
        let read = FieldTable(&[b"\x01n", encoded].concat()).to_table();
        assert_eq!(read, Ok(table([("n", Value::Int(7))])));
    }
}

#[test]
fn the_letter_s_is_a_string_only_where_it_cannot_be_an_integer() {
    let encoded = FieldTable(b"\x01as\x05hello\x01bt\x01");
    let expected = table([("a", "hello".into()), ("b", Value::Bool(true))]);
    assert_eq!(encoded.to_table(), Ok(expected));
    assert_eq!(encoded.edited(&Table::new(), &["b"]), b"\x01as\x05hello");
}

#[test]
fn nesting_is_limited_exactly() {
    let nested = |depth| {
        let arrays = (1..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
        FieldTable(&encode_table(&table([("a", arrays)]))).to_table()
    };
    assert!(nested(MAX_DEPTH).is_ok());
    assert_eq!(nested(MAX_DEPTH + 1), Err(DecodeError::TooDeep));
}

#[test]
fn a_long_name_is_cut_between_characters() {
    let [long, cut] = [200, 127].map(|count| "é".repeat(count));
    let tagged = |consumer_tag| Method::BasicCancelOk { consumer_tag };
    let frame = frames_of(usize::MAX, |sender| sender.method(tagged(&long)));
    assert!(Method::parse(&frame[7..frame.len() - 1]) == Ok(tagged(&cut)));
}
