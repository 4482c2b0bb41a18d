"""Streams."""

from datetime import UTC, datetime

import pytest
from pika.spec import Basic, Queue

from support.client import texts, x_arguments
from support.closes import channel_closed, connection_closed
from support.differences import differs


@pytest.fixture
def stream(owner, publisher):
    """Three messages, in a commit each."""
    stream = owner.queue(queue_type="stream", max_age="7D", max_length_bytes=1 << 30)
    publisher.send(stream, "0", "1", "2")
    return stream


def read(client, stream, start, prefetch=10):
    return client.subscribe(stream, prefetch, arguments=x_arguments(stream_offset=start))


@pytest.mark.parametrize(
    ("start", "first"),
    [("first", 0), ("last", 2), ("next", 3), (1, 1), ("1h", 0), (datetime(2020, 1, 1, tzinfo=UTC), 0)],
)
def test_where_a_reader_starts(stream, publisher, consumer, start, first):
    inbox = read(consumer, stream, start)
    consumer.round_trip()
    publisher.send(stream, "3")
    message = inbox.next()
    assert (message.text, message.headers) == (str(first), {"x-stream-offset": first})


def test_an_offset_beyond_the_end(stream, publisher, consumer):
    inbox = read(consumer, stream, 4)
    consumer.round_trip()
    publisher.send(stream, "3", "4")
    assert inbox.next().text == "4"


def test_a_time_that_is_still_to_come(stream, publisher, consumer):
    early, witness = read(consumer, stream, datetime(2100, 1, 1, tzinfo=UTC)), read(consumer, stream, "next")
    consumer.round_trip()
    publisher.send(stream, "3", "4")
    witness.take(2)
    assert (early.waiting() > 0) == differs("stream-waits-for-time", postern=False, rabbitmq=True)


def test_acks_give_credit_and_remove_nothing(stream, consumer):
    inbox = read(consumer, stream, "first", prefetch=2)
    held = inbox.take(2)
    assert inbox.waiting() == 0
    consumer.basic_ack(held[1].tag, multiple=True)
    assert inbox.next().text == "2"
    assert texts(read(consumer, stream, "first").take(3)) == ["0", "1", "2"]


def test_get_is_refused(stream, consumer):
    with connection_closed(540, Basic.Get, "not supported by stream"):
        consumer.poll(stream)


def test_purge_is_refused(stream, consumer):
    with connection_closed(540, Queue.Purge, "not supported by stream"):
        consumer.queue_purge(stream)


def test_a_reader_needs_a_prefetch(stream, consumer):
    with channel_closed(406, Basic.Consume, "prefetch count"):
        consumer.subscribe(stream)


def test_a_reader_must_ack(stream, consumer):
    with connection_closed(540, Basic.Consume, "automatic acknowledgement"):
        consumer.subscribe(stream, 1, auto_ack=True)


def test_a_bad_start_is_refused(stream, wire):
    wire.call(Basic.Qos(prefetch_count=1))
    wire.send(Basic.Consume(queue=stream, arguments=x_arguments(stream_offset="yesterday")))
    assert wire.outcome() == differs("stream-bad-start", postern=406, rabbitmq=541)


@pytest.mark.parametrize(
    "options",
    [{"durable": False}, {"auto_delete": True}, {"max_age": "7 days"}, {"max_length": 5}, {"message_ttl": 5}],
    ids=str,
)
def test_what_a_stream_cannot_be(owner, options):
    with channel_closed(406, Queue.Declare):
        owner.queue(queue_type="stream", **options)


def test_only_a_stream_has_an_age(owner):
    with channel_closed(406, Queue.Declare, "x-max-age"):
        owner.queue(max_age="1h")
