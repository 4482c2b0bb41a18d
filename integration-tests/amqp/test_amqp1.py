"""AMQP 1.0's links, credit, outcomes and conversions, through Qpid Proton."""

import os
import uuid
from contextlib import suppress

import pytest
from proton import (
    UNDESCRIBED,
    Array,
    ConnectionException,
    Data,
    Delivery,
    Described,
    Link,
    Message,
    int32,
    symbol,
    ulong,
)
from proton.reactor import AtMostOnce, Filter
from proton.utils import LinkDetached

from support.client import dead_letter_to
from support.cluster import Login
from support.differences import differs
from support.waiting import PATIENCE, eventually


def data(body, **fields):
    return Message(body=body, inferred=True, **fields)


def send(connection, address, *messages):
    """Returns each one's outcome."""
    sender = connection.create_sender(address)
    outcomes = [sender.send(message, error_states=[]).remote_state for message in messages]
    sender.close()
    return outcomes


def receive(connection, queue, **options):
    receiver = connection.create_receiver(f"/queues/{queue}", **options)
    message = receiver.receive()
    receiver.accept()
    receiver.close()
    return message


class Raw:
    """A link that has no credit but what the scenario gives it, and that keeps each message's bytes."""

    def __init__(self, connection, queue, session=None):
        self.connection, self.messages = connection, []
        self.link = connection.container.create_receiver(
            session or connection.conn, f"/queues/{queue}", handler=self
        )

    def on_delivery(self, event):
        if event.delivery.readable and not event.delivery.partial:
            self.messages.append((self.link.recv(event.delivery.pending), event.delivery))
            self.link.advance()

    def wait(self, count):
        self.connection.wait(lambda: len(self.messages) >= count, PATIENCE)


@pytest.mark.parametrize("frame_size", [8192, 1 << 20])
def test_messages_of_any_size_cross_the_cluster_in_order(proton, owner, queue_type, frame_size):
    queue = owner.queue(queue_type=queue_type)
    bodies = [os.urandom(size) for size in (0, 1, 255, 256, 70_000, 2_000_000, 5)]
    assert set(send(proton(2), f"/queues/{queue}", *map(data, bodies))) == {Delivery.ACCEPTED}
    connection = proton(3, max_frame_size=frame_size)
    receiver = connection.create_receiver(f"/queues/{queue}", credit=3)
    for body in bodies:
        assert bytes(receiver.receive().body) == body
        receiver.accept()
    connection.close()
    assert owner.ready(queue) == 0


@pytest.mark.parametrize(
    "body",
    [data(b"\0\xff"), Message(body={"a": [1.5, None]}), data(["a", 2])],
    ids=["data", "value", "sequence"],
)
def test_the_bare_message_arrives_byte_for_byte(proton, queue, body):
    body.id, body.subject, body.group_sequence, body.properties = (
        uuid.uuid4(),
        "s",
        7,
        {"z": int32(1), "a": symbol("b")},
    )
    encoded = bytes(body.encode())
    bare = encoded[encoded.index(b"\x00\x53\x73") :]
    send(proton(2), f"/queues/{queue}", body)
    raw = Raw(proton(3), queue)
    raw.link.flow(1)
    raw.wait(1)
    assert raw.messages[0][0].endswith(bare)


def test_a_link_gets_as_many_messages_as_it_has_credit_and_a_drain_uses_up_the_rest(
    proton, owner, publisher, queue_type
):
    queue = owner.queue(queue_type=queue_type)
    publisher.send(queue, *"abcde")
    raw = Raw(proton(3), queue)
    raw.link.flow(2)
    raw.wait(2)
    for _, delivery in raw.messages:
        delivery.update(Delivery.ACCEPTED)
        delivery.settle()
    raw.link.flow(1)
    raw.wait(3)
    owner.await_ready(queue, 2)
    raw.link.drain(10)
    raw.connection.wait(lambda: not raw.link.draining(), PATIENCE)
    assert (len(raw.messages), raw.link.credit) == (5, 0)
    publisher.send(queue, "f")
    owner.await_ready(queue, 1)


def test_a_message_goes_out_in_pieces_when_the_session_window_is_short(proton, publisher, queue):
    bodies = [os.urandom(size) for size in (400_000, 700_000, 10)]
    publisher.send(queue, *bodies)
    connection = proton(3, max_frame_size=16384)
    session = connection.conn.session()
    session.incoming_capacity = 1 << 20
    session.open()
    raw = Raw(connection, queue, session)
    raw.link.flow(3)
    raw.wait(3)
    assert all(encoded.endswith(body) for (encoded, _), body in zip(raw.messages, bodies, strict=True))


def test_a_consumer_has_four_outcomes(proton, owner, publisher):
    dead = owner.queue()
    queue, connection = owner.queue(queue_type="quorum", **dead_letter_to(dead)), proton(3)
    publisher.send(queue, "a")
    raw, seen = Raw(connection, queue), []
    for count, (outcome, has_failed) in enumerate(
        [(Delivery.RELEASED, False), (Delivery.MODIFIED, True), (Delivery.REJECTED, False)], 1
    ):
        raw.link.flow(1)
        raw.wait(count)
        encoded, delivery = raw.messages[-1]
        message = Message()
        message.decode(encoded)
        seen.append((message.first_acquirer, message.delivery_count, message.annotations.get("x-opt-why")))
        delivery.local.failed, delivery.local.annotations = has_failed, {symbol("x-opt-why"): "busy"}
        delivery.update(outcome)
        delivery.settle()
    assert seen == [
        (True, 0, None),
        (False, 0, None),
        (False, 1, differs("amqp1-annotations", postern=None, rabbitmq="busy")),
    ]
    [death] = receive(connection, dead).annotations["x-opt-deaths"].elements
    assert (death["queue"], death["reason"], death["count"]) == (queue, "rejected", 1)


def test_a_publisher_learns_of_a_message_that_no_queue_has_or_that_one_refuses(proton, owner):
    exchange, connection = owner.exchange("topic"), proton(2)
    queue = owner.bound_queue(exchange, "a/b.*", max_length=1, overflow="reject-publish")
    assert send(connection, f"/exchanges/{exchange}/other", data(b"")) == [Delivery.RELEASED]
    assert send(connection, f"/exchanges/{exchange}/a%2Fb.c", data(b"1"), data(b"2")) == [
        Delivery.ACCEPTED,
        Delivery.REJECTED,
    ]
    annotations = receive(connection, queue).annotations
    assert (annotations["x-exchange"], annotations["x-routing-key"]) == (exchange, "a/b.c")


def test_a_link_with_no_address_sends_where_each_message_says(proton, owner):
    queues = [owner.queue(), owner.queue()]
    messages = [data(queue.encode(), address=f"/queues/{queue}") for queue in queues]
    assert send(proton(2), None, *messages, data(b"")) == [
        Delivery.ACCEPTED,
        Delivery.ACCEPTED,
        Delivery.REJECTED,
    ]
    assert [owner.drain(queue) for queue in queues] == [[queue] for queue in queues]


def test_what_is_unsettled_comes_back_and_what_was_sent_settled_does_not(proton, owner, publisher, queue):
    publisher.send(queue, "a")
    connection = proton(3)
    for options, left in ((None, 1), (AtMostOnce(), 0)):
        receiver = connection.create_receiver(f"/queues/{queue}", options=options)
        assert bytes(receiver.receive().body) == b"a"
        receiver.close()
        owner.await_ready(queue, left)


def test_a_message_is_converted_for_amqp_0_9_1(proton, consumer, queue):
    identifier, connection = uuid.uuid4(), proton(2)
    fields = {
        "id": identifier,
        "correlation_id": ulong(5),
        "content_type": "text/plain",
        "content_encoding": "utf-8",
    }
    fields |= {
        "durable": True,
        "priority": 3,
        "ttl": 60,
        "creation_time": 1700000000.5,
        "group_id": "g",
        "user_id": b"guest",
    }
    own = {
        "properties": {"k": "v", "n": 7, "f": True},
        "annotations": {symbol("x-note"): "n"},
        "reply_to": "/queues/inbox",
    }
    send(connection, f"/queues/{queue}", data(b"hi", **fields, **own), Message(body="text"))
    message = consumer.get(queue)
    assert {name: value for name, value in vars(message.properties).items() if value is not None} == {
        "message_id": identifier.urn,
        "correlation_id": "5",
        "content_type": "text/plain",
        "content_encoding": "utf-8",
        "delivery_mode": 2,
        "priority": 3,
        "expiration": "60000",
        "timestamp": 1700000000,
        "app_id": "g",
        "user_id": "guest",
        "reply_to": "inbox",
        "headers": {"k": "v", "n": 7, "f": True, "x-note": "n"},
    }
    valued = consumer.get(queue)
    assert (message.body, valued.properties.type, valued.body) == (
        b"hi",
        "amqp-1.0",
        b"\x00\x53\x77\xa1\x04text",
    )


def test_a_message_of_amqp_0_9_1_is_converted(proton, publisher, queue):
    identifier = uuid.uuid4()
    given = {
        "message_id": identifier.urn,
        "correlation_id": "c",
        "content_type": "text/plain",
        "delivery_mode": 2,
        "priority": 3,
    }
    given |= {
        "expiration": "60000",
        "timestamp": 1700000000,
        "app_id": "g",
        "type": "t",
        "reply_to": "in box",
    }
    publisher.send(queue, "hi", headers={"k": "v", "n": 7, "list": [1], "x-note": "n"}, **given)
    got = receive(proton(3), queue)
    assert (bytes(got.body), got.id, got.correlation_id, got.content_type) == (
        b"hi",
        identifier,
        "c",
        "text/plain",
    )
    assert (got.durable, got.priority, got.ttl, got.creation_time, got.group_id) == (
        True,
        3,
        60,
        1700000000,
        "g",
    )
    assert (got.reply_to, got.properties) == ("/queues/in%20box", {"k": "v", "n": 7})
    assert got.annotations == {"x-exchange": "", "x-routing-key": queue, "x-basic-type": "t", "x-note": "n"}


def test_an_application_property_named_cc_is_no_routing_key(proton, queue):
    assert send(proton(2), f"/queues/{queue}", data(b"", properties={"CC": "bob"})) == [Delivery.ACCEPTED]
    assert receive(proton(3), queue).properties == {"CC": "bob"}


def test_a_stream_is_read_from_an_offset(proton, owner):
    stream, connection = owner.queue(queue_type="stream"), proton(3)
    send(connection, f"/queues/{stream}", *(data(letter.encode()) for letter in "abcd"))
    name = symbol("rabbitmq:stream-offset-spec")
    for start, expected in ((ulong(2), (b"c", 2)), ("first", (b"a", 0))):
        message = receive(connection, stream, options=Filter({name: Described(name, start)}))
        assert (bytes(message.body), message.annotations["x-stream-offset"]) == expected


def test_a_dynamic_source_is_a_queue_that_goes_with_its_link(proton, owner):
    connection = proton(3)
    receiver = connection.create_receiver(None, dynamic=True, options=Temporary())
    address = receiver.link.remote_source.address
    send(proton(2), address, data(b"reply"))
    assert bytes(receiver.receive().body) == b"reply"
    receiver.close()
    eventually(lambda: owner.has_queue(address.removeprefix("/queues/")), False)


class Temporary(AtMostOnce):
    def apply(self, link):
        link.source.expiry_policy = link.source.EXPIRE_WITH_LINK
        link.source.capabilities.put_object(Array(UNDESCRIBED, Data.SYMBOL, symbol("temporary-queue")))


def refusal(attach):
    with pytest.raises((LinkDetached, ConnectionException)) as caught:
        attach()
    return caught.value.condition


def test_a_link_is_refused_with_its_cause(proton, cluster, fresh, visit):
    queue = visit().queue()
    assert refusal(lambda: proton(2).create_sender("/exchanges/missing")) == "amqp:not-found"
    assert refusal(lambda: proton(2).create_sender("/queues/missing")) == "amqp:not-found"
    assert refusal(lambda: proton(2).create_receiver("/queues/missing")) == "amqp:not-found"
    cluster.grant(fresh, write="^$", read="^$")
    for kind in ("sender", "receiver"):
        connection = proton(2, fresh)
        link = getattr(connection.container, f"create_{kind}")(connection.conn, f"/queues/{queue}")
        with suppress(LinkDetached):
            connection.wait(lambda link=link: link.session.remote_condition, PATIENCE)
        ended = differs("amqp1-refusals", postern=link, rabbitmq=link.session)
        assert ended.remote_condition.name == "amqp:unauthorized-access"


def test_a_bare_name_is_a_queue_and_a_deprecated_address_is_not(proton, owner, queue):
    assert send(proton(2), queue, data(b"a")) == [Delivery.ACCEPTED]
    with suppress(LinkDetached):
        send(proton(2), f"/amq/queue/{queue}", data(b"b"))
    assert owner.drain(queue) == differs("amqp1-addresses", postern=["a"], rabbitmq=["a", "b"])


def test_a_wrong_password_and_a_missing_vhost_are_refused(proton, guest):
    for login in (Login(guest.vhost, "guest", "wrong"), Login("missing")):
        with pytest.raises(ConnectionException):
            proton(2, login).create_sender(None)


def test_a_consumer_is_told_when_its_queue_is_deleted(proton, owner, queue):
    receiver = proton(3).create_receiver(f"/queues/{queue}")
    owner.queue_delete(queue)
    assert refusal(receiver.receive) == "amqp:resource-deleted"
    assert receiver.link.state & Link.REMOTE_CLOSED


def test_an_idle_connection_gets_heartbeats(proton, queue):
    connection = proton(2, heartbeat=2)
    frames = connection.conn.transport.frames_input
    connection.wait(lambda: connection.conn.transport.frames_input >= frames + 2, PATIENCE)
    assert send(connection, f"/queues/{queue}", data(b"")) == [Delivery.ACCEPTED]
