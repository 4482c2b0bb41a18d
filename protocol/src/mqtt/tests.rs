use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::message::{Published, retained_copy};
use super::topic::{Filter, filter_of_binding, key_by_levels};
use super::*;
use crate::{MessageId, Timestamp};

fn parse(packet: &[u8], version: Version) -> Result<Incoming<'_>, Failure> {
    Incoming::parse(Frame::peek(packet, 1 << 20)?.unwrap(), version)
}

fn written(version: Version, max_size: usize, write: impl FnOnce(&mut Sender<'_>)) -> Vec<u8> {
    let mut output = Vec::new();
    write(&mut Sender {
        output: &mut output,
        version,
        max_size,
    });
    output
}

#[test]
fn a_wrong_packet_is_refused_with_its_cause() {
    let cases: [(&[u8], Reason, &str); 12] = [
        (b"\x36\x05\0\x01a\0\x01", Reason::MalformedPacket, "QoS 3"),
        (
            b"\x32\x06\0\x01a\0\0\0",
            Reason::ProtocolError,
            "must not be 0",
        ),
        (b"\x30\x04\0\x01\xff\0", Reason::MalformedPacket, "UTF-8"),
        (b"\x30\x04\0\x01\0\0", Reason::MalformedPacket, "NUL"),
        (b"\x30\x03\0\x09a", Reason::MalformedPacket, "past the end"),
        (
            b"\x30\x08\0\x01a\x04\x01\x01\x01\x01",
            Reason::ProtocolError,
            "twice",
        ),
        (
            b"\x30\x06\0\x01a\x02\x0b\x01",
            Reason::MalformedPacket,
            "no place",
        ),
        (b"\x82\x03\0\x01\0", Reason::ProtocolError, "topic filter"),
        (b"\x80\x07\0\x01\0\0\x01a\0", Reason::ProtocolError, "0x80"),
        (b"\xc0\x01\0", Reason::MalformedPacket, "bytes after"),
        (b"\x30\xff\xff\xff\xff", Reason::MalformedPacket, "4 bytes"),
        (
            b"\x30\xff\xff\xff\x7f",
            Reason::PacketTooLarge,
            "268435460 bytes",
        ),
    ];
    for (packet, reason, cause) in cases {
        let failure = parse(packet, Version::V5).unwrap_err();
        assert!(
            failure.reason == reason && failure.cause.contains(cause),
            "{failure:?}, not {cause}"
        );
    }
}

#[test]
fn a_cause_gives_way_to_the_clients_limit_and_earlier_versions_get_their_own_codes() {
    let failure = Reason::NotAuthorized.because("no");
    let refuse = |version, max_size| written(version, max_size, |sender| sender.refuse(&failure));
    assert_eq!(refuse(Version::V5, 10), b"\x20\x08\0\x87\x05\x1f\0\x02no");
    assert_eq!(refuse(Version::V5, 9), b"\x20\x03\0\x87\0");
    assert_eq!(refuse(Version::V3_1_1, 99), b"\x20\x02\0\x05");
    let suback = written(Version::V3_1_1, 99, |sender| {
        sender.suback(7, &[Reason::GrantedQos2, failure.reason])
    });
    assert_eq!(suback, b"\x90\x04\0\x07\x02\x80");
}

#[test]
fn filters_are_checked_and_match_as_the_specification_says() {
    for wrong in [
        "",
        "a/#/b",
        "a#",
        "a+/b",
        "+a",
        "$share/g",
        "$share//a",
        "$share/g+/a",
        &"a".repeat(256),
    ] {
        assert!(Filter::parse(wrong).is_err(), "{wrong}");
    }
    let matches = |(filter, topic)| Filter::parse(filter).unwrap().matches(topic);
    let matching = [
        ("a/#", "a"),
        ("+/+", "/a"),
        ("a/+", "a/"),
        ("$SYS/#", "$SYS/a"),
        ("$share/g/a/+", "a/b.c"),
        ("#", "/"),
    ];
    assert_eq!(matching.map(matches), [true; 6]);
    let others = [
        ("+", "/a"),
        ("a/+", "a"),
        ("#", "$SYS"),
        ("+/a", "$x/a"),
        ("a/*", "a/b"),
        ("a", "a/"),
    ];
    assert_eq!(others.map(matches), [false; 6]);
    assert_eq!(Filter::of("$share/g/a/+/#").binding_key(), "a.*.#");
    assert_eq!(filter_of_binding("a.*.#"), "a/+/#");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_topic_that_a_filter_matches_has_its_fixed_start_and_reaches_its_binding(
        filter in "((a|a\\.a|\\+|)/){0,2}(a|#|\\+|)",
        topics in prop::collection::vec("((a|a\\.a|)/){0,2}(a|a\\.a)", 20),
    ) {
        prop_assume!(!filter.is_empty());
        let filter = Filter::parse(&filter).unwrap();
        let binding = filter.binding_key().replace('.', r"\.").replace('*', "[^.]*").replace(r"\.#", r"(\..*)?").replace('#', ".*");
        let binding = regex::Regex::new(&format!("^{binding}$")).unwrap();
        for topic in topics.iter().filter(|topic| filter.matches(topic)) {
            prop_assert!(topic.starts_with(filter.fixed_start()));
            prop_assert!(key_by_levels(topic).into_iter().chain([topic.replace('/', ".")]).any(|key| binding.is_match(&key)));
        }
    }

    #[test]
    fn a_publish_comes_back_from_its_message_and_its_retained_copy_as_it_was(
        topic in "[a-zé./$ ]{1,20}",
        level in 0..3_u8,
        user in prop::collection::vec(("[ab]{0,2}", "[a-zé]{0,9}"), 0..5),
        correlation in prop::option::of(prop::collection::vec(prop::sample::select(vec![0, b'a', b'b', b'c', 255]), 0..4)),
        (content_type, response_topic) in (prop::option::of("[a-z]{0,9}"), prop::option::of("[a-z./]{1,9}")),
        (is_payload_text, message_expiry) in (any::<Option<bool>>(), prop::option::of(0..100_000_u32)),
        payload in prop::collection::vec(any::<u8>(), 0..300),
    ) {
        let properties = Properties {
            is_payload_text,
            message_expiry,
            content_type: content_type.as_deref(),
            response_topic: response_topic.as_deref(),
            correlation_data: correlation.as_deref(),
            user: user.iter().map(|(name, value)| (&**name, &**value)).collect(),
            ..Properties::default()
        };
        let qos = Qos::in_low_bits(level).unwrap();
        let sent = Publish { topic: &topic, qos, id: level.into(), is_retained: true, properties, payload: &payload, is_duplicate: false };
        let mut packet = written(Version::V5, 1 << 20, |sender| assert!(sender.begin_publish(&sent)));
        packet.extend(&payload);
        prop_assert!((0..packet.len()).all(|end| Frame::peek(&packet[..end], 1 << 20).is_ok_and(|frame| frame.is_none())));
        prop_assert_eq!(parse(&packet, Version::V5), Ok(Incoming::Publish(sent.clone().into())));

        let id = MessageId::from_random(1);
        let message = sent.to_message(id, Timestamp(5), None).unwrap();
        for message in [retained_copy(&message, id, "#"), message] {
            let read = Published::of(&message);
            prop_assert_eq!((&read.topic, read.qos, read.was_retained, message.body()), (&topic, qos, true, &payload[..]));
            prop_assert_eq!(&read.properties(message_expiry.or(Some(1))), &sent.properties);
        }
    }
}
