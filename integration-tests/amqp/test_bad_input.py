"""Bytes that no correct client sends."""

import struct

import pytest
from pika.spec import Basic, Channel, Connection, Queue

from support import frames
from support.differences import differs
from support.frames import BODY, HEADER, HEARTBEAT, METHOD, frame, header, method, raw_method

PUBLISH = method(Basic.Publish(routing_key="nowhere"))
BAD_FRAME_END = method(Basic.Qos())[:-1] + b"\x00"
HUGE_FRAME = struct.pack(">BHI", METHOD, 0, 2**32 - 1)


def cases(table):
    return [pytest.param(*row, id=name) for name, row in table.items()]


def start_ok(client_properties):
    login = frames.short(b"PLAIN") + frames.long(b"\0guest\0guest") + frames.short(b"en_US")
    return raw_method(Connection.StartOk.INDEX, client_properties + login, 0)


def declare(arguments):
    """A passive declare, so that accepting it leaves nothing behind."""
    return raw_method(Queue.Declare.INDEX, b"\0\0" + frames.short(b"missing") + b"\x01" + arguments)


@pytest.mark.parametrize(
    "greeting", [b"GET / HTTP/1.1\r\n\r\n", b"AMQP\x01\x01\x08\x00", b"nonsense"], ids=["http", "0-8", "text"]
)
def test_a_wrong_protocol_header_is_answered_with_the_right_one(dial, greeting):
    wire = dial(2)
    wire.write(greeting)
    assert wire.input.read(8) == differs(
        "protocol-header", postern=frames.PROTOCOL_HEADER, rabbitmq=b"AMQP\x03\x01\x00\x00"
    )
    assert wire.outcome() == "dropped"


def test_a_later_revision_is_answered_with_0_9_1(dial):
    wire = dial(2)
    wire.write(b"AMQP\x00\x00\x09\x02")
    assert wire.input.read(8) == frames.PROTOCOL_HEADER
    assert wire.outcome() == "dropped"


BEFORE_LOGIN = {
    "bad frame end": (start_ok(frames.table({}))[:-1] + b"\x00", 501),
    "huge frame": (HUGE_FRAME, 501),
    "huge table": (start_ok(b"\xff\xff\xff\xff"), 501),
    "method out of turn": (method(Connection.Open(), 0), 503),
    "unknown mechanism": (method(Connection.StartOk({}, "UNKNOWN", ""), 0), 503),
    "channel before login": (method(Channel.Open()), 505),
}


@pytest.mark.parametrize(("sent", "code"), cases(BEFORE_LOGIN))
def test_before_login(dial, sent, code):
    wire = dial(2)
    wire.greet()
    wire.write(sent)
    assert wire.outcome() == differs("close-with-cause", postern=code, rabbitmq="dropped")


def test_a_deeply_nested_table_before_login(dial):
    wire = dial(2)
    wire.greet()
    wire.write(start_ok(frames.nested_table(500)))
    assert wire.outcome() == differs("table-depth", postern=502, rabbitmq="Connection.Tune")


AFTER_LOGIN = {
    "bad frame end": (BAD_FRAME_END, 501, None),
    "huge frame": (HUGE_FRAME, 501, None),
    "unknown frame type": (frame(9, b""), 501, None),
    "method without ids": (frame(METHOD, b"\x00"), 501, None),
    "truncated method": (raw_method(Queue.Declare.INDEX, b"\x00"), 501, Queue.Declare),
    "method with bytes to spare": (raw_method(Basic.Qos.INDEX, bytes(8)), 501, Basic.Qos),
    "huge table": (declare(b"\xff\xff\xff\xff"), 501, Queue.Declare),
    "truncated content header": (PUBLISH + frame(HEADER, b"\x00\x3c"), 501, None),
    "name that is not UTF-8": (method(Queue.Declare(queue=b"\xff")), 501, None),
    "binding key that is not UTF-8": (
        method(Queue.Bind(exchange="amq.direct", routing_key=b"\xff")),
        501,
        None,
    ),
    "a server's method": (method(Basic.QosOk()), 503, Basic.QosOk),
    "second connection.open": (method(Connection.Open(), 0), 504, Connection.Open),
    "channel method on channel 0": (method(Basic.Qos(), 0), 504, Basic.Qos),
    "connection method on a channel": (method(Connection.Open()), 503, Connection.Open),
    "second channel.open": (method(Channel.Open()), 504, Channel.Open),
    "unopened channel": (method(Basic.Qos(), 2), 504, Basic.Qos),
    "header without method": (header(1), 505, None),
    "body without method": (frame(BODY, b"a"), 505, None),
    "body without header": (PUBLISH + frame(BODY, b"a"), 505, Basic.Publish),
    "method in place of header": (PUBLISH + PUBLISH, 505, Basic.Publish),
    "method in place of body": (PUBLISH + header(1) + PUBLISH, 505, Basic.Publish),
    "second header": (PUBLISH + header(1) + header(1), 505, Basic.Publish),
    "header of another class": (PUBLISH + header(0, class_id=50), 505, Basic.Publish),
    "content on channel 0": (header(0, channel=0), 505, None),
    "heartbeat on a channel": (frame(HEARTBEAT, b""), 505, None),
    "immediate": (frames.publish("nowhere", b"", immediate=True), 540, Basic.Publish),
    "prefetch size": (method(Basic.Qos(prefetch_size=1)), 540, Basic.Qos),
    "recover without requeue": (method(Basic.Recover(requeue=False)), 540, Basic.Recover),
}


@pytest.mark.parametrize(("sent", "code", "culprit"), cases(AFTER_LOGIN))
def test_after_login(wire, sent, code, culprit):
    wire.write(sent)
    wire.expect_connection_close(code, culprit)


# RabbitMQ has no answer of its own to these: a process crashes.
UNFORESEEN = {
    "unknown method": (raw_method(60 << 16 | 999, b""), 540, "dropped"),
    "unknown class": (raw_method(999 << 16 | 10, b""), 540, "dropped"),
    "unknown field type": (declare(frames.table({"a": b"?"})), 502, "dropped"),
    "truncated properties": (frames.publish("nowhere", b"", b"\x80\x00\x09a"), 501, 541),
}


@pytest.mark.parametrize(("sent", "postern", "rabbitmq"), cases(UNFORESEEN))
def test_undecodable(wire, sent, postern, rabbitmq):
    wire.write(sent)
    assert wire.outcome() == differs("close-with-cause", postern=postern, rabbitmq=rabbitmq)


def test_a_frame_larger_than_agreed(dial):
    wire = dial(2).open(frame_max=8192)
    wire.write(frames.publish("nowhere", bytes(9000)))
    wire.expect_connection_close(501, None)


# RabbitMQ goes on collecting these bodies.
ENDLESS = {
    "huge declared size": (PUBLISH + header(2**62) + frame(BODY, b"a"), 406),
    "longer than declared": (PUBLISH + header(1) + frame(BODY, b"ab"), 501),
}


@pytest.mark.parametrize(("sent", "code"), cases(ENDLESS))
def test_a_body_that_cannot_end(wire, sent, code):
    wire.write(sent, method(Channel.Open(), 2))
    assert wire.outcome() == differs("close-with-cause", postern=code, rabbitmq="Channel.OpenOk")


def test_a_routing_key_that_is_not_utf8(wire):
    wire.write(frames.publish(b"\xff", b"", mandatory=True))
    assert wire.outcome() == differs("utf8-names", postern=501, rabbitmq="Basic.Return")


def test_bad_input_loses_nothing(queue, publisher, consumer, wire):
    publisher.send(queue, "held", "ready")
    wire.call(Basic.Get(queue=queue))
    wire.content()
    wire.write(method(Basic.Publish(routing_key=queue)), header(10), frame(BODY, b"half"), header(0))
    wire.expect_connection_close(505, Basic.Publish)
    wire.send(Connection.CloseOk(), 0)
    consumer.await_ready(queue, 2)
    assert consumer.drain(queue) == ["held", "ready"]


def test_half_a_message_is_not_published(queue, consumer, wire):
    wire.write(frames.publish(queue, b"whole"))
    consumer.await_ready(queue, 1)
    wire.call(Basic.Get(queue=queue))
    wire.content()
    wire.write(method(Basic.Publish(routing_key=queue)), header(10), frame(BODY, b"half"))
    wire.drop()
    # The redelivery shows that the broker has seen the end of the connection.
    assert consumer.get(queue).text == "whole"
    assert consumer.drain(queue) == []
