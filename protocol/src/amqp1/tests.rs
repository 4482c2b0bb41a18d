use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::address::{Address, of_queue};
use super::encode::encoded;
use super::*;
use crate::{Message, MessageId, Timestamp, Value};

fn stored(sections: &[u8]) -> Result<Message, Failure> {
    Sections::parse(sections)?.to_message(
        &Address::parse("/queues/q")?,
        MessageId::from_random(1),
        Timestamp(0),
    )
}

#[test]
fn a_wrong_message_is_refused_with_its_cause() {
    let mut deep = vec![0x45];
    for _ in 0..70 {
        deep = [&[0xc0, deep.len() as u8 + 1, 1], &deep[..]].concat();
    }
    let deep = [
        b"\0\x53\x74\xc1",
        &[deep.len() as u8 + 4, 2][..],
        b"\xa1\x01a",
        &deep,
    ]
    .concat();
    let cases: [(&[u8], &str); 8] = [
        (b"\0\x53\x75\xa0\x05abc", "past the end"),
        (b"\0\x53\x75\xa1\x01a", "binary"),
        (b"\0\x53\x77\x40\0\x53\x77\x40", "order"),
        (b"\0\x53\x75\xa0\0\0\x53\x73\x45", "order"),
        (b"\0\x53\x77\x2a", "no type 0x2a"),
        (b"\0\x53\x70\xc0\x03\x01\xa1\0", "durable"),
        (
            b"\0\x53\x74\xc1\x0e\x02\xa1\x01a\xf0\0\0\0\x05\xff\xff\xff\xff\x40",
            "counts more",
        ),
        (&deep, "60 levels"),
    ];
    for (sections, cause) in cases {
        let failure = stored(sections).unwrap_err();
        assert!(failure.cause.contains(cause), "{failure}, not {cause}");
    }
}

#[test]
fn addresses_name_an_exchange_and_a_key() {
    let parse = |text| {
        Address::parse(text)
            .map(|it| format!("{}|{}", it.exchange, it.routing_key))
            .ok()
    };
    let sound = [
        ("/queues/a%2Fb", "|a/b"),
        ("/exchanges/e", "e|"),
        ("/exchanges/e/k%20", "e|k "),
        ("/exchanges/amq.default/q", "|q"),
        ("a%2/b", "|a%2/b"),
    ];
    sound
        .into_iter()
        .for_each(|(text, expected)| assert_eq!(parse(text).as_deref(), Some(expected)));
    assert_eq!(
        [
            "/queues/",
            "/queues/a/b",
            "/exchanges/e/k/l",
            "/queue/a",
            "/queues/%ff",
            "/queues/%00"
        ]
        .map(parse),
        [const { None }; 6]
    );
    assert_eq!(of_queue("a b/é.~"), "/queues/a%20b%2F%C3%A9.~");
}

fn value() -> impl Strategy<Value = Value> {
    let simple = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        any::<u64>().prop_map(Value::from),
        (0..1_u64 << 40).prop_map(Value::Timestamp),
        ".{0,300}".prop_map(Value::Text),
    ];
    simple.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            prop::collection::btree_map("[a-c]", inner, 0..4).prop_map(Value::Table),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_value_is_read_as_it_was_written(value in value()) {
        prop_assert_eq!(Item::split(&mut &encoded(&value)[..])?.to_value()?, value);
    }

    #[test]
    fn a_bare_message_keeps_its_bytes_through_storage_and_frames_of_any_size(
        bodies in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..900), 0..4),
        are_sequences: bool,
        has: [bool; 4],
        max_frame_size in SMALLEST_MAX_FRAME_SIZE..1500,
    ) {
        let sections: [&[u8]; 4] = [
            b"\0\x53\x70\xc0\x02\x01\x41\0\x53\x71\xc1\x01\0\0\x53\x72\xc1\x08\x02\xa3\x03x-a\x54\x07",
            b"\0\xa3\x14amqp:properties:list\xd0\0\0\0\x0d\0\0\0\x01\x80\0\0\0\0\0\0\0\x09",
            b"\0\x80\0\0\0\0\0\0\0\x74\xc1\x08\x02\xa1\x01k\x61\xff\xfe\x40",
            b"\0\x53\x78\xc1\x01\0",
        ];
        let [envelope, properties, headers, footer] = [0, 1, 2, 3].map(|index| if has[index] { sections[index] } else { &[] });
        let start: &[u8] = if are_sequences { b"\0\x53\x76\xd0" } else { b"\0\x53\x75\xb0" };
        let body = bodies.iter().flat_map(|data| [start, &(data.len() as u32).to_be_bytes(), data].concat()).collect::<Vec<_>>();
        let bare = [properties, headers, &body, footer].concat();
        let message = stored(&[envelope, &bare].concat())?;
        prop_assert_eq!(message.body(), if are_sequences { body } else { bodies.concat() });
        prop_assert_eq!(message.headers().remove("k"), has[2].then_some(Value::Int(-2)));

        let moved = Message::from_stored(message.properties(), message.body())?.readdressed(Some("e"), None);
        let (outbound, mut frames) = (Outbound::of(&moved, &Standing::default()), Vec::new());
        let mut sender = Sender { output: &mut frames, channel: 1, max_frame_size };
        [0..1, 1..3, 3..u32::MAX].into_iter().for_each(|frames| sender.transfer_frames(2, 3, false, &outbound.parts(), frames));
        let (mut left, mut rest, mut received) = (sender.frames_for(outbound.size()), &frames[..], Vec::new());
        while let Some(frame) = Frame::peek(rest, max_frame_size)? {
            let Performative::Transfer(transfer) = Performative::parse(frame.body)? else { panic!() };
            (left, rest) = (left - 1, &rest[frame.size..]);
            prop_assert_eq!(transfer.has_more, left > 0);
            received.extend(transfer.payload);
        }
        let annotations = Sections::parse(&received)?.annotations;
        prop_assert_eq!(annotations.get("x-exchange").text(), Some("e"));
        prop_assert_eq!(annotations.get("x-a").encoded, if has[0] { &b"\x54\x07"[..] } else { b"\x40" });
        prop_assert!(received.ends_with(&[annotations.encoded, &bare].concat()));
    }
}
