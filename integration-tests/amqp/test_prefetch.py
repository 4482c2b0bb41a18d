"""basic.qos, for each consumer and for a whole channel."""

import pytest
from pika.spec import Basic

from support import frames
from support.client import texts
from support.differences import differs
from support.waiting import eventually, throughout

BACKLOG = 10


@pytest.fixture
def backlog(owner, publisher):
    def backlog(**arguments):
        queue = owner.queue(**arguments)
        publisher.send(queue, *map(str, range(BACKLOG)))
        return queue

    return backlog


def assert_delivered(client, queue, inbox, count):
    """Exactly `count` have arrived, since the rest are still ready."""
    eventually(lambda: (inbox.waiting(), client.ready(queue)), (count, BACKLOG - count))


def test_each_settlement_makes_room_for_one(backlog, consumer, queue_type):
    queue = backlog(queue_type=queue_type)
    inbox = consumer.subscribe(queue, prefetch=3)
    assert_delivered(consumer, queue, inbox, 3)
    consumer.basic_reject(1, requeue=False)
    consumer.basic_ack(3, multiple=True)
    assert_delivered(consumer, queue, inbox, 6)
    assert texts(inbox.take(6)) == list("012345")


def test_each_consumer_has_the_limit_that_preceded_it(backlog, consumer):
    queues = [backlog() for _ in range(3)]
    inboxes = [consumer.subscribe(queues[0], prefetch=2), consumer.subscribe(queues[1])]
    inboxes.append(consumer.subscribe(queues[2], prefetch=5))
    throughout(0.4, lambda: inboxes[0].waiting() <= 2)
    for queue, inbox, count in zip(queues, inboxes, (2, 2, 5), strict=True):
        assert_delivered(consumer, queue, inbox, count)


@pytest.mark.parametrize("global_qos", [False, True])
def test_no_ack_ignores_the_limit(backlog, consumer, global_qos):
    queue = backlog()
    consumer.basic_qos(prefetch_count=1, global_qos=global_qos)
    assert_delivered(consumer, queue, consumer.subscribe(queue, auto_ack=True), BACKLOG)


@pytest.mark.parametrize("global_qos", [False, True])
def test_get_ignores_the_limit(backlog, consumer, global_qos):
    queue = backlog()
    consumer.basic_qos(prefetch_count=1, global_qos=global_qos)
    assert [consumer.poll(queue).text for _ in range(3)] == list("012")
    assert consumer.subscribe(queue).next().text == "3"


def test_a_global_limit_is_shared_by_queues_on_different_nodes(owner, publisher, consumer):
    queues = [owner.queue(), publisher.queue()]
    consumer.basic_qos(prefetch_count=3, global_qos=True)
    inboxes = [consumer.subscribe(queue) for queue in queues]
    for queue in queues:
        publisher.send(queue, *"abcde")

    for delivered in (3, 6, 9, 10):
        eventually(lambda: sum(inbox.waiting() for inbox in inboxes), delivered)
        if delivered == 3:
            ready = differs("global-qos-reserves", postern=4, rabbitmq=7)
            eventually(lambda: sum(map(consumer.ready, queues)), ready)
        assert sum(inbox.waiting() for inbox in inboxes) == delivered
        consumer.basic_ack(delivered, multiple=True)


def test_an_idle_queue_holds_none_of_a_global_limit(owner, backlog, consumer):
    consumer.basic_qos(prefetch_count=4, global_qos=True)
    consumer.subscribe(owner.queue())
    queue = backlog()
    assert_delivered(consumer, queue, consumer.subscribe(queue), 4)


def test_a_global_limit_is_resized_while_consuming(backlog, consumer):
    queue = backlog()
    consumer.basic_qos(prefetch_count=2, global_qos=True)
    inbox = consumer.subscribe(queue)
    assert_delivered(consumer, queue, inbox, 2)
    consumer.basic_qos(prefetch_count=5, global_qos=True)
    assert_delivered(consumer, queue, inbox, 5)
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    consumer.basic_ack(5, multiple=True)
    assert_delivered(consumer, queue, inbox, 6)
    consumer.basic_qos(prefetch_count=0, global_qos=True)
    assert_delivered(consumer, queue, inbox, BACKLOG)


def test_both_limits_apply_when_the_global_one_comes_last(backlog, consumer):
    first, second = backlog(), backlog()
    consumer.basic_qos(prefetch_count=2)
    consumer.basic_qos(prefetch_count=3, global_qos=True)
    assert_delivered(consumer, first, consumer.subscribe(first), 2)
    inbox = consumer.subscribe(second)
    taken = differs("global-qos-reserves", postern=2, rabbitmq=1)
    eventually(lambda: (inbox.waiting(), consumer.ready(second)), (1, BACKLOG - taken))


def test_a_consumer_limit_lifts_an_earlier_global_one(backlog, consumer):
    queue = backlog()
    consumer.basic_qos(prefetch_count=1, global_qos=True)
    assert_delivered(consumer, queue, consumer.subscribe(queue, prefetch=4), 4)


def test_a_lone_qos_while_consuming(backlog, consumer):
    queue = backlog()
    inbox = consumer.subscribe(queue, prefetch=2)
    assert_delivered(consumer, queue, inbox, 2)
    consumer.basic_qos(prefetch_count=5)
    expected = differs("qos-resizes-consumers", postern=5, rabbitmq=2)
    assert_delivered(consumer, queue, inbox, expected)
    throughout(0.4, inbox.waiting, expected)


def test_a_global_limit_on_a_quorum_queue(owner, wire):
    wire.call(Basic.Qos(prefetch_count=1, global_qos=True))
    wire.send(Basic.Consume(queue=owner.queue(queue_type="quorum")))
    assert wire.outcome() == differs("quorum-global-qos", postern="Basic.ConsumeOk", rabbitmq=540)


def test_65535_unacked(owner, queue, wire, dial):
    limit = 65_535
    wire.write(frames.publish(queue, b"m") * (limit + 1))
    eventually(lambda: owner.ready(queue), limit + 1, patience=60)
    holder = dial(3).open()
    holder.call(Basic.Qos(prefetch_count=limit))
    holder.call(Basic.Consume(queue=queue))
    for tag in range(1, limit + 1):
        assert holder.expect(Basic.Deliver).delivery_tag == tag
        holder.content()
    assert owner.ready(queue) == 1
    holder.send(Basic.Ack(limit, multiple=True))
    assert holder.expect(Basic.Deliver).delivery_tag == limit + 1
    holder.drop()
    owner.await_ready(queue, 1)
