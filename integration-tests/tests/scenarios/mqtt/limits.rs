//! What a client is told when it goes too far, or sends nonsense.

use std::io::{Read, Write};

use postern_integration_tests::mqtt::{Device, Hello, PUBACK, Packet, Publish, SUBACK};
use postern_integration_tests::{Cluster, Wire};
use serde_json::json;

use super::{lasting, named, subscriber};

#[test]
fn a_wrong_packet_ends_the_connection_with_its_cause_and_loses_nothing_before_it() {
    let cluster = Cluster::start_with(
        1,
        &[("max_message_size", "64KiB"), ("max_header_size", "1KiB")],
    );
    let mut reader = subscriber(&cluster[1], named("reader"), "kept", 1);
    let publish = |topic: &str, bytes| Publish::new(topic, vec![0; bytes], 0).packet().encoded();
    let cases = [
        (publish("a/+", 1), 0x90, "no + or #"),
        (publish(&"a".repeat(256), 1), 0x90, "255 bytes"),
        (
            publish("a", (64 << 10) + 1),
            0x95,
            "larger than the max size 65536",
        ),
        (b"\x30\xff\xff\xff\x7f".to_vec(), 0x95, "limit of 66560"),
        (
            b"\x30\x06\0\0\x03\x23\0\x07".to_vec(),
            0x82,
            "topic alias 7",
        ),
        (b"\x30\x04\0\x01\xff\0".to_vec(), 0x81, "UTF-8"),
        (b"\xe0\x07\0\x05\x11\0\0\0\x09".to_vec(), 0x82, "expiry"),
        (Packet::connect(named("again")).encoded(), 0x82, "0x10"),
    ];
    for (bytes, code, cause) in cases {
        let mut device = cluster[1].mqtt(named("writer"));
        let good = Publish::new("kept", cause, 1).packet().encoded();
        device.stream.write_all(&[good, bytes].concat()).unwrap();
        device.expect(PUBACK);
        let ending = device.ending();
        assert!(
            ending.0 == code && ending.1.contains(cause),
            "{ending:?}, not {cause}"
        );
        assert_eq!(reader.take_acked().text(), cause);
    }
    assert_eq!(
        reader
            .ask(&Packet::subscribe("a/#/b", 1), SUBACK)
            .body
            .last(),
        Some(&0x8f)
    );

    let answer_to = |bytes: &[u8]| {
        let (Wire(mut socket), mut answer) = (Wire::connect(cluster[1].mqtt_address()), Vec::new());
        socket
            .write_all(bytes)
            .and_then(|()| socket.read_to_end(&mut answer))
            .unwrap();
        answer
    };
    assert_eq!(answer_to(b"AMQP\0\0\x09\x01"), b"");
    assert_eq!(
        answer_to(b"\x10\x0c\0\x04MQTT\x06\x02\0\0\0\0"),
        b"\x20\x02\0\x01"
    );
    assert_eq!(
        answer_to(b"\x10\x0c\0\x04MQTT\x04\0\0\0\0\0"),
        b"\x20\x02\0\x02"
    );
    assert_eq!(
        answer_to(&Packet::connect(named(&"a".repeat(231))).encoded())[3],
        0x85
    );
}

#[test]
fn policies_and_limits_hold_and_a_silent_client_is_closed() {
    let cluster = Cluster::start(1);
    let api = cluster[1].api();
    let bounded = json!({ "pattern": "^mqtt-subscription-", "definition": { "max-length": 0, "overflow": "reject-publish" } });
    api.put("policies/%2F/bounded", bounded).expect(201);
    let mut device = subscriber(&cluster[1], named("device"), "full", 1);
    assert_eq!(device.publish("full", "refused"), 0x97);
    device.send(&Publish::new("full", "dropped", 0).packet());
    device.ping();

    api.put("vhost-limits/%2F/max-queues", json!({ "value": 1 }))
        .expect(204);
    let mut silent = cluster[1].mqtt(Hello {
        keep_alive: 1,
        will: Some(("status", "gone")),
        ..named("silent")
    });
    assert_eq!(
        silent.ask(&Packet::subscribe("any", 1), SUBACK).body.last(),
        Some(&0x97)
    );
    assert_eq!(silent.ending().0, 0x8d);
    assert_eq!(cluster.postgres.rows_in("mqtt_retained"), 1);
    api.put("vhost-limits/%2F/max-connections", json!({ "value": 1 }))
        .expect(204);
    assert!(Device::try_connect(cluster[1].mqtt_address(), named("surplus")).is_none());
    assert!(cluster.metrics().sum("postern_connections", "\"mqtt\"") >= Some(1.0));
}

#[test]
fn a_packet_identifier_is_not_used_again_while_its_delivery_is_unacknowledged() {
    const IDS: usize = 1 << 15;
    let cluster = Cluster::start(1);
    let mut reader = subscriber(&cluster[1], named("reader"), "t", 1);
    let mut writer = cluster[1].mqtt(named("writer"));
    writer.publish("t", "withheld");
    let withheld = reader.delivery();
    writer.send_all(&vec![Publish::new("t", "", 0).packet(); IDS - 1]);
    writer.publish("t", "same identifier");
    (1..IDS).for_each(|_| _ = reader.delivery());
    cluster.wait_for_queue("mqtt-subscription-readerqos1", "messages_unacked", 2);
    reader.ping();
    reader.send(&Packet::about(PUBACK, withheld.id));
    assert_eq!(
        reader.delivery(),
        Publish {
            payload: "same identifier".into(),
            ..withheld
        }
    );
}

#[test]
fn a_client_that_leaves_a_full_window_unacknowledged_is_closed() {
    const WINDOW: usize = 256;
    let cluster = Cluster::start_with(1, &[("amqp_ack_timeout", "3s")]);
    let mut writer = cluster[1].mqtt(named("writer"));
    subscriber(&cluster[1], lasting("reader"), "t", 1).disconnect();
    (0..=WINDOW).for_each(|_| _ = writer.publish("t", "never acknowledged"));
    let mut reader = cluster[1].mqtt(lasting("reader"));
    (0..WINDOW).for_each(|_| _ = reader.delivery());
    assert!(reader.ending().1.contains("not acknowledged within"));
}
