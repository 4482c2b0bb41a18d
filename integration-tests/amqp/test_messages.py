"""Bodies, properties and field tables arrive as they were sent."""

import random
import struct

import pika
import pytest
from pika.spec import Basic, Channel, Confirm, Queue

from support import frames
from support.closes import channel_closed
from support.differences import differs

MAX_MESSAGE_SIZE = 16 * 1024 * 1024

INTEGERS = {"b": "b", "B": "B", "s": "h", "u": "H", "I": "i", "i": "I", "l": "q"}

# In order of name, because RabbitMQ sorts headers.
EVERY_TYPE = {
    "A": b"A" + frames.long(b"t\x01s\x00\x07S" + frames.long(b"item")),
    "B": b"B\xff",
    "D": b"D\x02" + struct.pack(">i", 12345),
    "F": b"F" + frames.table({"z": b"u\x00\x01", "a": b"V"}),
    "I": b"I" + struct.pack(">i", -(2**31)),
    "S": b"S" + frames.long(b"not UTF-8: \xff"),
    "T": b"T" + struct.pack(">Q", 1_700_000_000),
    "V": b"V",
    "b": b"b\x80",
    "d": b"d" + struct.pack(">d", 0.1),
    "f": b"f" + struct.pack(">f", 0.1),
    "i": b"i\xff\xff\xff\xff",
    "l": b"l" + struct.pack(">q", -(2**63)),
    "s": b"s" + struct.pack(">h", -2),
    "t": b"t\x01",
    "u": b"u\xff\xff",
    "x": b"x" + frames.long(b"\x00\xce"),
}


def publish_headers(wire, queue, headers):
    wire.call(Confirm.Select())
    wire.write(frames.publish(queue, b"body", frames.with_headers(headers)))
    return wire.outcome()


@pytest.mark.parametrize("size", [0, 1, 131064, 131065, 1_000_000, MAX_MESSAGE_SIZE])
def test_a_body_of_any_size(queue, publisher, consumer, size):
    body = random.Random(size).randbytes(size)
    inbox = consumer.subscribe(queue, auto_ack=True)
    publisher.send(queue, body, "next")
    first, second = inbox.take(2)
    assert (len(first.body), first.body == body, second.text) == (size, True, "next")


def test_a_body_over_the_limit_closes_the_channel(queue, publisher):
    with channel_closed(406, Basic.Publish):
        publisher.send(queue, bytes(MAX_MESSAGE_SIZE + 1))
    assert publisher.another_channel().ready(queue) == 0


def test_content_of_two_channels_may_interleave(queue, wire, consumer):
    wire.call(Channel.Open(), 2)
    wire.write(
        *(frames.method(Basic.Publish(routing_key=queue), channel) for channel in (1, 2)),
        *(frames.header(2, channel=channel) for channel in (1, 2)),
        frames.frame(frames.BODY, b"a", 1),
        frames.frame(frames.BODY, b"x", 2),
        frames.frame(frames.HEARTBEAT, b"", 0),
        frames.frame(frames.BODY, b"", 1),
        frames.frame(frames.BODY, b"b", 1),
        frames.frame(frames.BODY, b"y", 2),
    )
    assert {consumer.get(queue).text, consumer.get(queue).text} == {"ab", "xy"}


def test_every_property(queue, publisher, consumer):
    properties = {
        "content_type": "text/plain",
        "content_encoding": "utf-8",
        "headers": {"text": "żółć", "nested": {"list": [1, None, True]}},
        "delivery_mode": 2,
        "priority": 200,
        "correlation_id": "correlation",
        "reply_to": "replies",
        "expiration": "600000",
        "message_id": "id",
        "timestamp": 1_700_000_000,
        "type": "type",
        "user_id": "guest",
        "app_id": "app",
        "cluster_id": "cluster",
    }
    publisher.send(queue, "body", **properties)
    assert vars(consumer.get(queue).properties) == properties


@pytest.mark.parametrize("properties", [{}, {"headers": {}}, {"delivery_mode": 1, "message_id": ""}], ids=str)
def test_no_property_is_added(queue, publisher, consumer, properties):
    publisher.send(queue, "body", **properties)
    assert vars(consumer.get(queue).properties) == vars(pika.BasicProperties(**properties))


def test_binary_ids_pass_through(queue, publisher, consumer):
    publisher.send(queue, "body", correlation_id=b"\xff\x00", message_id=b"\xfe")
    properties = consumer.get(queue).properties
    assert (properties.correlation_id, properties.message_id) == (b"\xff\x00", b"\xfe")


def test_every_field_type_passes_through_byte_for_byte(queue, wire, dial):
    assert publish_headers(wire, queue, frames.table(EVERY_TYPE)) == "Basic.Ack"
    assert dial(3).open().get(queue).properties == frames.with_headers(frames.table(EVERY_TYPE))


def test_the_other_letter_for_a_64_bit_integer(queue, wire, consumer):
    assert publish_headers(wire, queue, frames.table({"L": b"L" + struct.pack(">q", -5)})) == "Basic.Ack"
    assert consumer.get(queue).headers == {"L": -5}


def test_dead_lettering_keeps_every_field_and_adds_no_s(owner, queue, wire, dial):
    source = owner.queue(message_ttl=0, dead_letter_exchange="", dead_letter_routing_key=queue)
    assert publish_headers(wire, source, frames.table(EVERY_TYPE)) == "Basic.Ack"
    owner.await_ready(queue, 1)
    properties = dial(3).open().get(queue).properties
    for name, value in EVERY_TYPE.items():
        assert frames.fields({name: value}) in properties
    assert frames.fields({"count": b"l" + struct.pack(">q", 1)}) in properties
    assert frames.fields({"reason": b"S" + frames.long(b"expired")}) in properties
    assert frames.fields({"time": b"T"}) in properties


def test_s_as_a_short_string(queue, wire, dial):
    headers = frames.table({"name": b"s" + frames.short(b"value")})
    outcome = publish_headers(wire, queue, headers)
    assert outcome == differs("short-string-headers", postern="Basic.Ack", rabbitmq=541)
    if outcome == "Basic.Ack":
        assert dial(3).open().get(queue).properties == frames.with_headers(headers)


def test_nested_headers(queue, wire, dial):
    assert publish_headers(wire, queue, frames.nested_table(60)) == "Basic.Ack"
    assert dial(3).open().get(queue).properties == frames.with_headers(frames.nested_table(60))


def test_headers_nested_too_deeply(queue, wire):
    outcome = publish_headers(wire, queue, frames.nested_table(70))
    assert outcome == differs("table-depth", postern=502, rabbitmq="Basic.Ack")


@pytest.mark.parametrize("letter", INTEGERS)
def test_a_redeclare_compares_integers_by_value(owner, wire, letter):
    queue = owner.queue(max_length=100)

    def redeclare(length):
        arguments = frames.table(
            {"x-max-length": letter.encode() + struct.pack(">" + INTEGERS[letter], length)}
        )
        durable = b"\x02"
        wire.write(
            frames.raw_method(
                Queue.Declare.INDEX, b"\0\0" + frames.short(queue.encode()) + durable + arguments
            )
        )

    redeclare(100)
    wire.expect(Queue.DeclareOk)
    redeclare(101)
    wire.expect_channel_close(406, Queue.Declare, "inequivalent arg 'x-max-length'")


@pytest.mark.parametrize(
    "headers",
    [
        {"x-delay": -3000},
        {"x-delay": "-3000"},
        {"x-broadcast": "eu"},
        {"x-deduplication-header": {"order": 7}},
    ],
)
def test_a_header_that_asks_for_nothing_is_only_carried(queue, publisher, consumer, headers):
    publisher.send(queue, "m", headers=headers)
    assert consumer.poll(queue).headers == headers
