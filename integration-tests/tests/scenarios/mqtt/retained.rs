//! Retained messages in number, and their end.

use std::collections::BTreeMap;

use postern_integration_tests::mqtt::{Device, PUBACK, Packet, Publish};
use postern_integration_tests::{Cluster, wait_until};
use serde_json::json;

use super::{lasting, named, subscriber};

fn retain(device: &mut Device, messages: impl IntoIterator<Item = (String, String)>) {
    let packet = |(id, (topic, text)): (u16, (String, String))| {
        Publish {
            id,
            is_retained: true,
            ..Publish::new(&topic, text, 1)
        }
        .packet()
    };
    let packets = Vec::from_iter((1..).zip(messages).map(packet));
    device.send_all(&packets);
    assert!(
        (1..)
            .take(packets.len())
            .all(|id| device.expect(PUBACK).id() == id)
    );
}

#[test]
fn a_wildcard_brings_each_topics_last_message_from_several_pages() {
    let cluster = Cluster::start(1);
    let state = |number: usize| {
        (
            format!("site/{number:04}/state"),
            "x".repeat(if number % 400 == 7 {
                700_000
            } else {
                1 + number % 9
            }),
        )
    };
    let others = ["site", "site/1/other", "sitf/1/state", "site.1/state"]
        .map(|topic| (topic.to_owned(), "other".to_owned()));
    let stale = (0..1100).map(|number| (state(number).0, "stale".to_owned()));
    retain(
        &mut cluster[1].mqtt(named("writer")),
        stale.chain(others).chain((0..1100).map(state)),
    );

    let mut reader = subscriber(&cluster[1], named("reader"), "site/+/state", 1);
    let received = (0..1100)
        .map(|_| reader.take_acked())
        .map(|it| (it.topic.clone(), it.text().to_owned()));
    assert!(BTreeMap::from_iter(received) == (0..1100).map(state).collect());
    reader.subscribe("site.1/#", 1);
    assert_eq!(reader.take_acked().topic, "site.1/state");
}

#[test]
fn a_subscriber_ends_with_the_newest_message_of_a_topic_that_is_changing() {
    let cluster = Cluster::start(1);
    let mut writer = cluster[1].mqtt(named("writer"));
    for round in 0..20 {
        let (topic, mut reader) = (format!("t/{round}"), cluster[1].mqtt(named("reader")));
        reader.subscribe("end", 1);
        retain(&mut writer, [(topic.clone(), "old".into())]);
        reader.send(&Packet::subscribe(&topic, 1));
        (0..round % 4).for_each(|_| _ = writer.publish("elsewhere", ""));
        retain(&mut writer, [(topic, "new".into())]);
        reader.read().unwrap();
        writer.publish("end", "end");
        let texts = std::iter::repeat_with(|| reader.take_acked().text().to_owned());
        assert_eq!(
            texts.take_while(|text| text != "end").last().as_deref(),
            Some("new")
        );
    }
}

#[test]
fn sessions_and_retained_messages_go_with_their_vhost() {
    let cluster = Cluster::start(1);
    let mut device = subscriber(&cluster[1], lasting("device"), "other", 1);
    retain(&mut device, [("state".into(), "on".into())]);
    let rows = || ["mqtt_sessions", "mqtt_retained"].map(|table| cluster.postgres.rows_in(table));
    assert_eq!(rows(), [1, 1]);

    cluster[1].api().delete("vhosts/%2F").expect(204);
    assert!(device.ending().1.contains("deleted"));
    cluster[1].api().put("vhosts/%2F", json!({})).expect(201);
    wait_until("the rows are gone", || rows() == [0, 0]);
    let mut device = subscriber(&cluster[1], lasting("device"), "#", 1);
    assert!(!device.has_session);
    device.send(&Publish::new("end", "", 0).packet());
    assert_eq!(device.delivery().topic, "end");
}
