"""MQTT's topics, properties and permissions, through paho-mqtt."""

import os

import pika
import pytest

from support.cluster import Login, unique
from support.device import V3_1, V3_1_1, V5
from support.differences import differs
from support.waiting import eventually


@pytest.mark.parametrize("websocket", [False, True], ids=["tcp", "websocket"])
@pytest.mark.parametrize("version", [V3_1, V3_1_1, V5], ids=["3.1", "3.1.1", "5"])
def test_messages_of_any_size_cross_the_cluster_in_order(device, root, version, websocket):
    reader, writer = (device(node, version=version, websocket=websocket) for node in (3, 2))
    assert reader.subscribe(f"{root}/+/state") == "Granted QoS 1"
    payloads = [os.urandom(size) for size in (0, 1, 127, 16_384, 70_000, 2_000_000, 5)]
    for qos in (0, 1):
        for payload in payloads:
            writer.publish(f"{root}/lamp/state", payload, qos)
        received = [reader.receive() for _ in payloads]
        assert [(each.topic, each.qos, each.payload) for each in received] == [
            (f"{root}/lamp/state", qos, payload) for payload in payloads
        ]


def test_filters_match_by_level_and_overlapping_ones_bring_one_copy(device, root):
    reader, writer = device(3), device(2)
    reader.subscribe(f"{root}/a/#", id=1)
    reader.subscribe(f"{root}/+/b", id=2)
    for topic in ("a", "a/b", "c/b", "c/b/d", "c", "a//", "a/end"):
        writer.publish(f"{root}/{topic}", topic)
    received = [reader.receive() for _ in range(5)]
    assert [(each.payload, sorted(each.properties.SubscriptionIdentifier)) for each in received] == [
        (b"a", [1]),
        (b"a/b", [1, 2]),
        (b"c/b", [2]),
        (b"a//", [1]),
        (b"a/end", [1]),
    ]
    assert reader.unsubscribe(f"{root}/a/#") == ["Success"]
    assert reader.unsubscribe(f"{root}/a/#") == ["No subscription found"]
    assert writer.publish(f"{root}/a", "unheard") == "No matching subscribers"
    writer.publish(f"{root}/a/b", "heard")
    assert reader.texts(1) == ["heard"]


def test_a_wildcard_leaves_out_topics_that_start_with_a_dollar(device, root):
    reader, writer = device(3), device(2)
    reader.subscribe(f"+/{root}")
    for first in ("$SYS", "plain"):
        writer.publish(f"{first}/{root}", first)
    assert reader.texts(1) == [differs("mqtt-dollar-topics", postern="plain", rabbitmq="$SYS")]


def test_a_dot_in_a_topic_separates_words_for_amqp_and_is_a_letter_for_mqtt(device, root, owner, publisher):
    queue = owner.bound_queue("amq.topic", f"{root}.a.b.c.d")
    readers = [device(3) for _ in range(3)]
    for reader, text in zip(readers, ("#", "a.b/+", "a/b/c/d"), strict=True):
        reader.subscribe(f"{root}/{text}")
        reader.subscribe(f"{root}/end")
    writer = device(2)
    writer.publish(f"{root}/a.b/c.d", "dotted")
    publisher.publish("amq.topic", f"{root}.a.b.x", "amqp")
    writer.publish(f"{root}/end", "end")
    assert owner.get(queue).method.routing_key == f"{root}.a.b.c.d"
    assert [readers[0].receive().topic, readers[1].texts(2), readers[2].texts(1)] == differs(
        "mqtt-dots",
        postern=[f"{root}/a.b/c.d", ["dotted", "amqp"], ["end"]],
        rabbitmq=[f"{root}/a/b/c/d", ["amqp", "end"], ["dotted"]],
    )


def test_properties_reach_a_subscriber_as_they_were_sent(device, root):
    reader, writer = device(3), device(2)
    reader.subscribe(root)
    sent = {
        "PayloadFormatIndicator": 1,
        "ContentType": "text/plain",
        "ResponseTopic": "answers/a",
        "CorrelationData": b"\0\xff",
        "UserProperty": [("z", "1"), ("a", "é"), ("z", "2")],
    }
    writer.publish(root, "x", MessageExpiryInterval=600, **sent)
    received = reader.receive().properties
    assert {name: getattr(received, name) for name in sent} == sent
    assert 500 < received.MessageExpiryInterval <= 600


def test_amqp_and_mqtt_read_each_other(device, root, owner, publisher):
    queue = owner.queue()
    owner.queue_bind(queue, "amq.topic", f"{root}.*")
    client = device(2)
    client.publish(
        f"{root}/a",
        "up",
        ContentType="text/plain",
        ResponseTopic="answers/7",
        CorrelationData=b"request 7",
        MessageExpiryInterval=600,
        UserProperty=[("unit", "°C")],
    )
    message = owner.get(queue)
    assert (message.method.exchange, message.method.routing_key, message.text) == (
        "amq.topic",
        f"{root}.a",
        "up",
    )
    got = message.properties
    assert (got.content_type, got.correlation_id, got.expiration) == ("text/plain", "request 7", "600000")
    assert (got.delivery_mode, got.headers["unit"], got.headers["x-reply-to-topic"]) == (2, "°C", "answers.7")

    client.subscribe(f"{root}/down")
    for mode in (2, 1):
        headers = {"text": "a", "number": 7, "flag": True, "x-reply-to-topic": "answers.8"}
        sent = pika.BasicProperties("text/csv", headers=headers, delivery_mode=mode, correlation_id="c")
        publisher.basic_publish("amq.topic", f"{root}.down", b"down", sent)
        received = client.receive()
        assert (received.topic, received.payload, received.qos) == (f"{root}/down", b"down", mode - 1)
        got = received.properties
        assert (got.ContentType, got.CorrelationData, got.ResponseTopic) == ("text/csv", b"c", "answers/8")
        assert dict(got.UserProperty) == {"text": "a", "number": "7", "flag": "true"}


def test_no_local_and_topic_aliases(device, root):
    client, other = device(3, connect={"TopicAliasMaximum": 1}), device(2)
    client.subscribe(f"{root}/#", noLocal=True)
    client.publish(f"{root}/own", "own")
    other.publish(f"{root}/a", "first", TopicAlias=3)
    other.publish("", "second", TopicAlias=3)
    other.publish(f"{root}/b", "third")
    received = [client.receive() for _ in range(3)]
    assert [(each.payload, each.topic, getattr(each.properties, "TopicAlias", 0)) for each in received] == [
        (b"first", f"{root}/a", 1),
        (b"second", "", 1),
        (b"third", f"{root}/b", 0),
    ]


def test_a_client_gets_no_more_than_it_can_take(device, root):
    reader = device(3, manual_ack=True, connect={"ReceiveMaximum": 2, "MaximumPacketSize": 200})
    reader.subscribe(root)
    writer = device(2)
    for payload in ("1", "too large" * 30, "2", "3"):
        writer.publish(root, payload)
    first, second = reader.receive(), reader.receive()
    # The answer follows whatever has been sent before it.
    reader.unsubscribe("nothing")
    assert (first.payload, second.payload, reader.messages.qsize()) == (b"1", b"2", 0)
    reader.client.ack(first.mid, 1)
    assert reader.texts(1) == ["3"]


def test_qos_2(device, root):
    for lasting in (False, True):
        reader = device(3, lasting=lasting, version=V3_1_1)
        granted = reader.subscribe(f"{root}/{lasting}", qos=2)
        assert granted == differs("mqtt-qos-2", postern="Granted QoS 2", rabbitmq="Granted QoS 1")
        writer = device(2, lasting=lasting, version=V3_1_1)
        for number in range(30):
            writer.send(f"{root}/{lasting}", str(number), qos=2 if granted.endswith("2") else 1)
        assert reader.texts(30) == [str(number) for number in range(30)]


def test_a_shared_subscription_divides_the_messages_and_goes_with_its_last_member(
    device, root, cluster, guest
):
    members = [device(node) for node in (1, 3)]
    if not differs("mqtt-shared-subscriptions", postern=True, rabbitmq=False):
        assert members[0].granted.SharedSubscriptionAvailable == 0
        return
    text = f"$share/workers/{root}/+"
    assert [member.subscribe(text, qos=2) for member in members] == ["Granted QoS 1"] * 2
    writer = device(2)
    for number in range(20):
        writer.publish(f"{root}/jobs", str(number))
    eventually(lambda: sum(member.messages.qsize() for member in members), 20)
    shares = [member.texts(member.messages.qsize()) for member in members]
    assert all(shares)
    assert sorted(shares[0] + shares[1]) == sorted(map(str, range(20)))

    members[0].unsubscribe(text)
    writer.publish(f"{root}/jobs", "last")
    assert members[1].texts(1) == ["last"]
    members[1].disconnect()
    eventually(
        lambda: [each["name"] for each in cluster.get(f"queues/{guest.vhost}") if root in each["name"]], []
    )


def test_retained_messages(device, root):
    writer = device(2)
    for topic, payload in [
        ("a", "old"),
        ("a", "new"),
        ("a/b", "below"),
        ("c", "gone"),
        ("c", ""),
        ("d", "d"),
    ]:
        writer.publish(f"{root}/{topic}", payload, retain=True)
    reader = device(2)
    reader.subscribe(f"{root}/a")
    writer.publish(f"{root}/a", "live", retain=True)
    assert [(each.payload, each.retain) for each in (reader.receive(), reader.receive())] == [
        (b"new", True),
        (b"live", False),
    ]

    late = device(3)
    late.subscribe(f"{root}/d", retainHandling=2)
    late.subscribe(f"{root}/c")
    late.subscribe(f"{root}/#", retainAsPublished=True)
    writer.publish(f"{root}/end", "end", retain=True)
    expected = differs("mqtt-retained-wildcards", postern=["live", "below", "d", "end"], rabbitmq=["end"])
    assert [(each.payload.decode(), each.retain) for each in (late.receive() for _ in expected)] == [
        (text, True) for text in expected
    ]


def test_a_wrong_login_is_refused(device, guest):
    wrong = Login(guest.vhost, "guest", unique("wrong"))
    assert device(1, login=wrong).outcome == "Bad user name or password"
    assert device(1, login=wrong, version=V3_1_1).outcome == "Bad user name or password"
    assert device(1, login=Login(unique("nowhere"))).outcome == differs(
        "mqtt-refusals", postern="Not authorized", rabbitmq="Bad user name or password"
    )


def test_topic_permissions_can_keep_each_device_to_its_own_topics(device, cluster, fresh):
    own = {"exchange": "amq.topic", "write": r"^{client_id}\.", "read": r"^{client_id}\."}
    assert cluster.status("PUT", f"topic-permissions/{fresh.vhost}/{fresh.user}", own) in (201, 204)
    client = device(1, login=fresh, id="lamp.1")
    assert client.subscribe("lamp.1/#") == "Granted QoS 1"
    assert client.publish("lamp.1/state", "on") == "Success"
    assert client.texts(1) == ["on"]
    assert device(2, login=fresh, id="door").subscribe("lamp.1/#") == "Not authorized"
    outcome = device(2, login=fresh, will=("lamp.1/state", "off", 1, False)).outcome
    assert outcome == differs("mqtt-refusals", postern="Not authorized", rabbitmq="Success")
    old = device(2, login=fresh, version=V3_1_1)
    old.send("lamp.1/state", "forged")
    old.ending()
    if differs("mqtt-refusals", postern=True, rabbitmq=False):
        assert client.publish("door/state", "open", retain=True) == "Not authorized"
    client.publish("lamp.1/state", "off")
    assert client.texts(1) == ["off"]


def test_a_connection_is_listed_with_its_client_id(device, cluster):
    client = device(2)

    def protocols():
        listed = cluster.get("connections")
        return [
            each["protocol"]
            for each in listed
            if each.get("client_properties", {}).get("client_id") == client.id
        ]

    eventually(protocols, ["MQTT 5-0"])
