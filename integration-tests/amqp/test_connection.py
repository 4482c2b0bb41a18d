"""The handshake, tuning, heartbeats and closing."""

import time
from dataclasses import replace

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue

from support import frames
from support.closes import connection_closed
from support.differences import differs


def test_server_properties_name_the_broker(dial):
    starts = [dial(node).greet() for node in (1, 2, 3)]
    properties = starts[0].server_properties
    assert (starts[0].version_major, starts[0].version_minor, starts[0].locales) == (0, 9, b"en_US")
    assert {b"PLAIN", b"AMQPLAIN"} <= set(starts[0].mechanisms.split())
    assert properties["product"] == differs("product-name", postern="Postern", rabbitmq="RabbitMQ")
    assert all(part.isdigit() for part in properties["version"].split(".")[:2])
    assert properties["cluster_name"]
    assert {start.server_properties["cluster_name"] for start in starts} == {properties["cluster_name"]}


def test_capabilities_are_advertised(dial):
    assert dial(1).greet().server_properties["capabilities"] == {
        "authentication_failure_close": True,
        "basic.nack": True,
        "connection.blocked": True,
        "consumer_cancel_notify": True,
        "consumer_priorities": True,
        "direct_reply_to": True,
        "exchange_exchange_bindings": True,
        "per_consumer_qos": True,
        "publisher_confirms": True,
    }


def test_proposed_tuning(dial):
    wire = dial(1)
    wire.greet()
    wire.offer_password()
    tune = wire.expect(Connection.Tune, 0)
    assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (2047, 131072, 60)


@pytest.mark.parametrize(("password", "outcome"), [(b"guest", "Connection.Tune"), (b"wrong", 403)])
def test_amqplain(dial, password, outcome):
    wire = dial(2)
    wire.greet()
    login = frames.fields({"LOGIN": b"S" + frames.long(b"guest"), "PASSWORD": b"S" + frames.long(password)})
    wire.send(
        Connection.StartOk({"capabilities": {"authentication_failure_close": True}}, "AMQPLAIN", login), 0
    )
    assert wire.outcome() == outcome


@pytest.mark.parametrize("wrong", ["user", "password"])
def test_a_wrong_login_is_refused(connect, guest, wrong):
    with connection_closed(403, None):
        connect(2, replace(guest, **{wrong: "wrong"}))


def test_an_unknown_vhost_is_refused(connect, guest):
    with connection_closed(530, Connection.Open):
        connect(2, replace(guest, vhost="missing"))


def test_a_burst_of_logins_by_a_new_user(cluster, user, dial):
    cluster.grant(user)
    wires = [dial(1 + number % 3, user) for number in range(200)]
    for wire in wires:
        wire.greet()
    for wire in wires:
        wire.offer_password()
    for wire in wires:
        wire.tune()
        wire.send(Connection.Open(user.vhost), 0)
    assert [wire.outcome() for wire in wires] == ["Connection.OpenOk"] * 200


@pytest.mark.parametrize(
    "tuning", [{"frame_max": 4095}, {"frame_max": 131073}, {"channel_max": 2048}], ids=str
)
def test_tuning_beyond_the_limits_is_refused(dial, tuning):
    wire = dial(2)
    wire.greet()
    wire.offer_password()
    wire.tune(**tuning)
    assert wire.outcome() == differs("close-with-cause", postern=530, rabbitmq="dropped")


def check_frame_size(wire, queue, frame_max):
    largest = frame_max - 8
    wire.call(Confirm.Select())
    wire.write(frames.method(Basic.Publish(routing_key=queue)), frames.header(3 * largest))
    wire.write(*(frames.frame(frames.BODY, letter * largest) for letter in (b"a", b"b", b"c")))
    wire.expect(Basic.Ack)
    content = wire.get(queue)
    assert content.body == b"a" * largest + b"b" * largest + b"c" * largest
    assert max(map(len, content.pieces)) <= largest


def test_frames_of_8192_bytes(queue, dial):
    check_frame_size(dial(2).open(frame_max=8192), queue, 8192)


def test_frames_of_4096_bytes(queue, dial, guest):
    wire = dial(2)
    wire.greet()
    wire.offer_password()
    wire.tune(frame_max=4096)
    wire.send(Connection.Open(guest.vhost), 0)
    outcome = wire.outcome()
    assert outcome == differs("small-frames", postern="Connection.OpenOk", rabbitmq="dropped")
    if outcome != "dropped":
        wire.call(Channel.Open())
        check_frame_size(wire, queue, 4096)


def test_no_more_channels_than_agreed(dial):
    wire = dial(2).open(channel_max=2)
    wire.call(Channel.Open(), 2)
    wire.send(Channel.Open(), 3)
    wire.expect_connection_close(530, None)


def test_heartbeats_keep_an_idle_connection_open(dial):
    wire = dial(2).open(heartbeat=1)
    deadline = time.monotonic() + 3.5
    while time.monotonic() < deadline:
        beat = wire.next_frame()
        assert (beat.kind, beat.channel, beat.payload) == (frames.HEARTBEAT, 0, b"")
        wire.write(frames.frame(frames.HEARTBEAT, b"", 0))
    wire.send(Channel.Open(), 2)
    reply = next(frame for frame in iter(wire.next_frame, None) if frame.kind != frames.HEARTBEAT)
    assert isinstance(reply.method(), Channel.OpenOk)


def test_a_silent_client_is_dropped_and_its_delivery_returns(queue, publisher, consumer, dial):
    publisher.send(queue, "held")
    wire = dial(2).open(heartbeat=1)
    silent_since = time.monotonic()
    wire.call(Basic.Get(queue=queue))
    wire.content()
    assert {frame.kind for frame in iter(wire.read, None)} == {frames.HEARTBEAT}
    assert time.monotonic() - silent_since > 1
    assert consumer.get(queue).method.redelivered


def test_a_close_is_answered_after_what_preceded_it(queue, wire, consumer):
    wire.write(*(frames.publish(queue, b"%d" % number) for number in range(100)))
    wire.call(Channel.Close(200, "done", 0, 0))
    wire.call(Connection.Close(200, "done", 0, 0), 0)
    consumer.await_ready(queue, 100)


def test_frames_may_arrive_a_byte_at_a_time(queue, wire, consumer):
    for byte in frames.publish(queue, b"slow"):
        wire.write(bytes([byte]))
    assert consumer.get(queue).text == "slow"


def test_a_channel_number_can_be_used_again(queue, publisher, wire):
    publisher.send(queue, "a", "b")
    for _ in range(2):
        assert wire.call(Basic.Get(queue=queue, no_ack=True)).delivery_tag == 1
        wire.content()
        wire.call(Channel.Close(200, "", 0, 0))
        wire.call(Channel.Open())


def test_a_failed_channel_ignores_all_but_the_close(queue, wire, consumer):
    wire.write(frames.method(Queue.Purge(queue="missing")), frames.publish(queue, b"ignored"))
    wire.expect(Channel.Close)
    wire.write(frames.publish(queue, b"ignored"), frames.method(Queue.Delete(queue=queue)))
    wire.send(Channel.CloseOk())
    wire.call(Channel.Open())
    wire.write(frames.publish(queue, b"sentinel"))
    assert consumer.get(queue).text == "sentinel"


def test_closes_that_cross_are_both_answered(wire):
    wire.send(Queue.Purge(queue="missing"))
    wire.expect(Channel.Close)
    wire.call(Channel.Close(200, "", 0, 0))
    wire.send(Channel.CloseOk())
    wire.call(Channel.Open())


def test_a_failed_channel_leaves_the_others_open(queue, wire):
    wire.call(Channel.Open(), 2)
    wire.send(Queue.Purge(queue="missing"))
    wire.expect_channel_close(404, Queue.Purge)
    assert wire.call(Queue.Declare(queue=queue, passive=True), 2).queue == queue


def test_channel_flow_can_only_be_on(wire):
    assert wire.call(Channel.Flow(active=True)).active
    wire.send(Channel.Flow(active=False))
    wire.expect_connection_close(540, Channel.Flow)


def test_no_wait_methods_are_not_answered(names, wire):
    queue, exchange = names.queue(), names.exchange()
    for method in [
        Confirm.Select(nowait=True),
        Exchange.Declare(exchange=exchange, nowait=True),
        Exchange.Bind(destination=exchange, source="amq.direct", nowait=True),
        Queue.Declare(queue=queue, durable=True, nowait=True),
        Queue.Bind(queue=queue, exchange=exchange, nowait=True),
        Basic.Consume(queue=queue, consumer_tag="tag", nowait=True),
        Basic.Cancel(consumer_tag="tag", nowait=True),
        Queue.Purge(queue=queue, nowait=True),
        Exchange.Unbind(destination=exchange, source="amq.direct", nowait=True),
    ]:
        wire.send(method)
    wire.write(frames.publish("", b"", exchange=exchange, mandatory=True))
    assert wire.expect(Basic.Ack).delivery_tag == 1
    wire.send(Exchange.Delete(exchange=exchange, nowait=True))
    wire.send(Queue.Delete(queue=queue, nowait=True))
    wire.send(Queue.Declare(queue=queue, passive=True))
    wire.expect_channel_close(404, Queue.Declare)
