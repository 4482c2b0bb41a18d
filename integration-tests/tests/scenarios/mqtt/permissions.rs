//! A session gives its next client no more than that client's own permissions.

use postern_integration_tests::mqtt::{Device, Hello, Packet, SUBACK};
use postern_integration_tests::{Cluster, Node};
use serde_json::json;

use super::{lasting, named, subscriber};

const NOT_AUTHORIZED: u8 = 0x87;

fn add_user(node: &Node, name: &str, queues: &str, readable_topics: &str) {
    let api = node.api();
    api.put(
        &format!("users/{name}"),
        json!({ "password": name, "tags": "" }),
    )
    .expect(201);
    let permissions = json!({ "configure": queues, "write": queues, "read": queues });
    api.put(&format!("permissions/%2F/{name}"), permissions)
        .expect(201);
    let topics = json!({ "exchange": "amq.topic", "write": ".*", "read": readable_topics });
    api.put(&format!("topic-permissions/%2F/{name}"), topics)
        .expect(201);
}

#[test]
fn a_resumed_session_loses_the_subscriptions_that_its_user_may_not_make_and_sends_no_will() {
    let cluster = Cluster::start(1);
    let node = &cluster[1];
    add_user(node, "bob", ".*", r"^public\.");
    let mut watcher = subscriber(node, named("watcher"), "status", 1);
    let mut first = subscriber(node, lasting("device"), "secret/#", 1);
    first.subscribe("$share/group/secret/shared", 1);
    first.subscribe("public/#", 1);
    first.disconnect();
    let mut writer = node.mqtt(named("writer"));
    writer.publish("secret/shared", "queued secret");
    writer.publish("public/news", "queued");

    let mut second = node.mqtt(Hello {
        user: Some("bob"),
        will: Some(("status", "gone")),
        ..lasting("device")
    });
    assert!(second.has_session);
    writer.publish("secret/shared", "live secret");
    writer.publish("public/news", "live");
    assert_eq!(
        [(); 2].map(|()| second.take_acked().text().to_owned()),
        ["queued", "live"]
    );
    second.ping();
    writer.publish("status", "no will came first");
    assert_eq!(watcher.take_acked().text(), "no will came first");
}

#[test]
fn only_a_user_with_rights_on_its_queue_can_take_another_users_session() {
    let cluster = Cluster::start(1);
    let node = &cluster[1];
    add_user(node, "publisher", r"^amq\.topic$", "^$");
    let as_publisher = |id| Hello {
        user: Some("publisher"),
        ..named(id)
    };
    let mut sensor = node.mqtt(named("sensor"));
    assert!(Device::try_connect(node.mqtt_address(), as_publisher("sensor")).is_none());
    sensor.ping();

    let own = node.mqtt(as_publisher("own"));
    node.mqtt(as_publisher("own")).ping();
    assert_eq!(own.ending().0, super::TAKEN_OVER);
}

#[test]
fn a_client_id_is_no_wildcard() {
    let cluster = Cluster::start(1);
    add_user(&cluster[1], "fleet", ".*", r"^devices\.{client_id}");
    for (id, filter, answer) in [
        ("7", "devices/7/#", 1),
        ("*", "devices/+/#", NOT_AUTHORIZED),
        ("#", "devices/#", NOT_AUTHORIZED),
    ] {
        let mut device = cluster[1].mqtt(Hello {
            user: Some("fleet"),
            ..named(id)
        });
        let acknowledgement = device.ask(&Packet::subscribe(filter, 1), SUBACK);
        assert_eq!(acknowledgement.body.last(), Some(&answer), "{id}");
    }
}
