"""Get, ack, reject, nack and recover."""

import pytest
from pika.spec import Basic

from support.client import texts
from support.closes import channel_closed


def left_after_closing(consumer, queue, count):
    """Closing the channel gives back all that was not settled."""
    other = consumer.another_channel()
    consumer.close()
    other.await_ready(queue, count)
    return other.drain(queue)


def test_get_describes_the_message_and_the_rest(owner, publisher, consumer, queue_type):
    queue = owner.bound_queue("amq.direct", "key", queue_type=queue_type)
    assert consumer.poll(queue) is None
    for body in "ab":
        publisher.publish("amq.direct", "key", body)
    assert vars(consumer.get(queue).method) == vars(Basic.GetOk(1, False, "amq.direct", "key", 1))
    assert vars(consumer.get(queue).method) == vars(Basic.GetOk(2, False, "amq.direct", "key", 0))
    assert consumer.poll(queue) is None


def test_gets_and_consumers_share_a_channels_tags(owner, queue, publisher, consumer):
    other = owner.queue()
    publisher.send(queue, "a", "b")
    publisher.send(other, "c")
    assert consumer.get(queue, auto_ack=True).tag == 1
    assert consumer.subscribe(other).next().tag == 2
    assert consumer.get(queue).tag == 3


@pytest.mark.parametrize(
    ("tag", "multiple", "left"),
    [(2, False, "acd"), (3, True, "d"), (0, True, "")],
    ids=["one", "up to", "all"],
)
@pytest.mark.parametrize("verb", ["ack", "nack"])
def test_settling(queue, publisher, consumer, verb, tag, multiple, left):
    publisher.send(queue, *"abcd")
    for _ in range(4):
        consumer.get(queue)
    if verb == "ack":
        consumer.basic_ack(tag, multiple)
    else:
        consumer.basic_nack(tag, multiple, requeue=False)
    assert left_after_closing(consumer, queue, len(left)) == list(left)


def test_a_multiple_ack_spans_queues_and_gaps(owner, queue, publisher, consumer):
    other = publisher.queue()
    publisher.send(queue, "a", "c", "e")
    publisher.send(other, "b", "d")
    assert texts(consumer.get(source) for source in (queue, other, queue, other, queue)) == list("abcde")
    consumer.basic_ack(3)
    consumer.basic_ack(4, multiple=True)
    assert left_after_closing(consumer, queue, 1) == ["e"]
    assert owner.drain(other) == []


def test_no_ack_removes_on_delivery(queue, publisher, consumer):
    publisher.send(queue, "got", "consumed")
    consumer.get(queue, auto_ack=True)
    assert consumer.subscribe(queue, auto_ack=True).next().text == "consumed"
    consumer.close()
    publisher.send(queue, "sentinel")
    assert publisher.drain(queue) == ["sentinel"]


def test_a_requeued_message_keeps_its_place(queue, publisher, consumer):
    publisher.send(queue, *"abcd")
    for _ in range(3):
        consumer.get(queue)
    consumer.basic_reject(3)
    consumer.basic_nack(2, multiple=True)
    consumer.await_ready(queue, 4)
    messages = [consumer.get(queue) for _ in range(4)]
    assert texts(messages) == list("abcd")
    assert [message.method.redelivered for message in messages] == [True, True, True, False]
    assert [message.headers for message in messages] == [{}] * 4


def test_recover_redelivers_under_new_tags(owner, publisher, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    publisher.send(queue, "a", "b")
    inbox = consumer.subscribe(queue)
    inbox.take(2)
    consumer.basic_recover(requeue=True)
    again = inbox.take(2)
    assert sorted(texts(again)) == ["a", "b"]
    assert [(message.tag, message.method.redelivered) for message in again] == [(3, True), (4, True)]
    with channel_closed(406, Basic.Ack):
        consumer.basic_ack(1)
        consumer.round_trip()


def test_recover_async(queue, publisher, wire, consumer):
    publisher.send(queue, "body")
    wire.call(Basic.Get(queue=queue))
    wire.content()
    wire.send(Basic.RecoverAsync(requeue=True))
    assert consumer.get(queue).method.redelivered
    wire.call(Basic.Qos())


def test_a_dropped_socket_gives_its_deliveries_to_another_consumer(
    owner, publisher, consumer, wire, queue_type
):
    queue = owner.queue(queue_type=queue_type)
    wire.call(Basic.Consume(queue=queue))
    publisher.send(queue, "body")
    wire.expect(Basic.Deliver)
    inbox = consumer.subscribe(queue)
    wire.drop()
    assert inbox.next().method.redelivered


@pytest.mark.parametrize(
    "method",
    [
        Basic.Ack(0),
        Basic.Ack(1),
        Basic.Ack(2),
        Basic.Ack(4),
        Basic.Ack(4, multiple=True),
        Basic.Ack(2, multiple=True),
        Basic.Nack(4),
        Basic.Reject(4),
    ],
    ids=["zero", "no-ack", "twice", "future", "future multiple", "twice multiple", "nack", "reject"],
)
def test_an_unknown_tag_closes_the_channel_and_settles_nothing(queue, publisher, consumer, wire, method):
    publisher.send(queue, "no-ack", "acked", "held")
    for no_ack in (True, False, False):
        wire.call(Basic.Get(queue=queue, no_ack=no_ack))
        wire.content()
    wire.send(Basic.Ack(2))
    wire.send(method)
    wire.expect_channel_close(406, type(method))
    assert consumer.get(queue).text == "held"
