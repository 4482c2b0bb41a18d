"""Length limits, priorities and delivery limits."""

import pytest
from pika.spec import Queue

from support.client import dead_letter_to, texts, x_arguments
from support.differences import differs


def offer_all(publisher, queue, bodies):
    return [publisher.offer("", queue, body) for body in bodies]


def dead(client, queue, count):
    messages = [client.get(queue) for _ in range(count)]
    return [(message.text, message.headers["x-first-death-reason"]) for message in messages]


@pytest.mark.parametrize("overflow", [{}, {"overflow": "drop-head"}], ids=["default", "stated"])
def test_drop_head(owner, queue, publisher, consumer, queue_type, overflow):
    source = owner.queue(queue_type=queue_type, max_length=2, **overflow, **dead_letter_to(queue))
    assert offer_all(publisher, source, "abcd") == ["acked"] * 4
    assert consumer.drain(source) == ["c", "d"]
    assert dead(consumer, queue, 2) == [("a", "maxlen"), ("b", "maxlen")]


def test_reject_publish(owner, queue, publisher, consumer):
    source = owner.queue(max_length=2, overflow="reject-publish", **dead_letter_to(queue))
    assert offer_all(publisher, source, "abc") == ["acked", "acked", "nacked"]
    assert consumer.drain(source) == ["a", "b"]
    assert offer_all(publisher, source, "d") == ["acked"]
    assert consumer.drain(queue) == []


def test_reject_publish_dlx(owner, queue, publisher, consumer):
    source = owner.queue(max_length=1, overflow="reject-publish-dlx", **dead_letter_to(queue))
    assert offer_all(publisher, source, "abc") == ["acked", "nacked", "nacked"]
    assert consumer.drain(source) == ["a"]
    assert dead(consumer, queue, 2) == [("b", "maxlen"), ("c", "maxlen")]


def test_reject_publish_on_a_quorum_queue(owner, publisher, consumer):
    queue = owner.queue(queue_type="quorum", max_length=2, overflow="reject-publish")
    answers = offer_all(publisher, queue, "abcdef")
    # RabbitMQ promises only a rough limit here.
    taken = answers.count("acked")
    assert taken in (2, 3)
    assert answers[taken:] == ["nacked"] * (6 - taken)
    assert consumer.drain(queue) == list("abcdef"[:taken])


def test_reject_publish_dlx_on_a_quorum_queue(owner, publisher, consumer):
    queue = owner.queue(queue_type="quorum", max_length=1, overflow="reject-publish-dlx")
    assert (offer_all(publisher, queue, "ab"), consumer.drain(queue)) == differs(
        "quorum-reject-publish-dlx",
        postern=(["acked", "nacked"], ["a"]),
        rabbitmq=(["acked", "acked"], ["b"]),
    )


def test_one_full_queue_nacks_and_the_others_keep_their_copy(owner, publisher, consumer):
    exchange = owner.exchange("fanout")
    full = owner.bound_queue(exchange, max_length=1, overflow="reject-publish")
    roomy = consumer.bound_queue(exchange)
    assert [publisher.offer(exchange, "", body) for body in "ab"] == ["acked", "nacked"]
    consumer.await_ready(roomy, 2)
    assert (consumer.drain(full), consumer.drain(roomy)) == (["a"], ["a", "b"])


def test_a_refusal_without_confirms_is_silent(owner, connect):
    queue = owner.queue(max_length=1, overflow="reject-publish")
    client = connect(2)
    client.send(queue, "kept", "refused")
    assert client.drain(queue) == ["kept"]


def test_max_length_bytes_counts_bodies_only(owner, publisher, consumer):
    queue = owner.queue(max_length_bytes=6)
    publisher.send(queue, "aaa", "bb", "c", "dd", headers={"not counted": "x" * 100})
    assert consumer.drain(queue) == ["bb", "c", "dd"]
    publisher.send(queue, "a", "too long")
    assert consumer.drain(queue) == []


def test_max_length_bytes_with_reject_publish(owner, publisher):
    queue = owner.queue(max_length_bytes=6, overflow="reject-publish")
    assert offer_all(publisher, queue, ["aaaa", "bbb", "cc", "d"]) == ["acked", "nacked", "acked", "nacked"]


def test_unacked_messages_do_not_count_until_requeued(owner, queue, publisher, consumer):
    source = owner.queue(max_length=1, **dead_letter_to(queue))
    publisher.send(source, "held")
    held = consumer.get(source)
    publisher.send(source, "ready")
    assert owner.ready(queue) == 0
    consumer.basic_reject(held.tag)
    assert dead(consumer, queue, 1) == [("held", "maxlen")]
    assert consumer.drain(source) == ["ready"]


def test_a_requeue_may_overfill_a_queue_that_rejects(owner, publisher, consumer):
    queue = owner.queue(max_length=1, overflow="reject-publish")
    publisher.send(queue, "held")
    held = consumer.get(queue)
    publisher.send(queue, "ready")
    consumer.basic_reject(held.tag)
    consumer.await_ready(queue, 2)


def test_length_0_reaches_only_a_waiting_consumer(owner, publisher, consumer):
    queue = owner.queue(max_length=0)
    publisher.send(queue, "dropped")
    inbox = consumer.subscribe(queue)
    publisher.send(queue, "delivered")
    assert inbox.next().text == "delivered"


def send_priorities(publisher, queue, *priorities):
    for letter, priority in zip("abcdefgh", priorities, strict=False):
        publisher.send(queue, letter, priority=priority)


def test_priorities_are_capped_and_each_is_first_in_first_out(owner, publisher, consumer):
    queue = owner.queue(max_priority=5)
    send_priorities(publisher, queue, 0, None, 1, 5, 200, 0, 5)
    messages = consumer.subscribe(queue).take(7)
    assert texts(messages) == list("degcabf")
    assert messages[1].properties.priority == 200


def test_a_later_high_priority_overtakes_a_backlog_and_a_requeue(owner, publisher, consumer):
    queue = owner.queue(max_priority=5)
    publisher.send(queue, "first", "second", priority=1)
    inbox = consumer.subscribe(queue, prefetch=1)
    first = inbox.next()
    publisher.send(queue, "urgent", priority=2)
    consumer.basic_reject(first.tag)
    for expected in ("urgent", "first", "second"):
        message = inbox.next()
        assert message.text == expected
        consumer.basic_ack(message.tag)


def test_drop_head_on_a_priority_queue(owner, publisher, consumer):
    queue = owner.queue(max_priority=5, max_length=2)
    send_priorities(publisher, queue, 1, 5, 3)
    assert consumer.drain(queue) == ["c", "a"]


def test_a_classic_queue_has_no_priorities_by_default(queue, publisher, consumer):
    send_priorities(publisher, queue, 0, 9)
    assert consumer.drain(queue) == ["a", "b"]


def test_default_priorities_of_a_quorum_queue(owner, publisher, consumer):
    queue = owner.queue(queue_type="quorum")
    send_priorities(publisher, queue, 0, 9)
    assert consumer.drain(queue) == differs(
        "quorum-no-default-priorities", postern=["a", "b"], rabbitmq=["b", "a"]
    )


def test_max_priority_on_a_quorum_queue(names, wire, publisher, consumer):
    queue = names.queue()
    wire.send(
        Queue.Declare(queue=queue, durable=True, arguments=x_arguments(queue_type="quorum", max_priority=3))
    )
    outcome = wire.outcome()
    assert outcome == differs("quorum-max-priority", postern="Queue.DeclareOk", rabbitmq=406)
    if outcome != 406:
        send_priorities(publisher, queue, 1, 3, 2)
        assert consumer.drain(queue) == ["b", "c", "a"]


def requeue(client, inbox, times):
    """Requeues that many deliveries, and returns the x-delivery-count of each."""
    counts = []
    for _ in range(times):
        message = inbox.next()
        counts.append(message.headers.get("x-delivery-count"))
        client.basic_nack(message.tag)
    return counts


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [({"delivery_limit": 0}, 0), ({"delivery_limit": 2}, 2), ({}, 20)],
    ids=["0", "2", "default"],
)
def test_a_delivery_limit_counts_redeliveries(owner, queue, publisher, consumer, arguments, limit):
    source = owner.queue(queue_type="quorum", **arguments, **dead_letter_to(queue))
    publisher.send(source, "poison")
    inbox = consumer.subscribe(source)
    assert requeue(consumer, inbox, limit + 1) == [None, *range(1, limit + 1)]
    message = owner.get(queue)
    assert message.headers["x-first-death-reason"] == "delivery_limit"
    assert "x-delivery-count" not in message.headers
    assert inbox.waiting() == 0


@pytest.mark.parametrize(
    ("arguments", "last_count"),
    [({"queue_type": "quorum", "delivery_limit": -1}, 24), ({}, None)],
    ids=["quorum", "classic"],
)
def test_no_delivery_limit(owner, publisher, consumer, arguments, last_count):
    queue = owner.queue(**arguments)
    publisher.send(queue, "poison")
    assert requeue(consumer, consumer.subscribe(queue), 25)[-1] == last_count


def test_a_closed_channel_uses_up_a_delivery(owner, publisher, consumer):
    queue = owner.queue(queue_type="quorum", delivery_limit=1)
    publisher.send(queue, "poison")
    for headers in ({}, {"x-delivery-count": 1}):
        channel = consumer.another_channel()
        assert channel.get(queue).headers == headers
        channel.close()
    publisher.send(queue, "sentinel")
    assert consumer.drain(queue) == ["sentinel"]


def test_a_delivery_limit_on_a_classic_queue(names, queue, wire, publisher, consumer):
    source = names.queue()
    wire.send(
        Queue.Declare(
            queue=source, durable=True, arguments=x_arguments(delivery_limit=1, **dead_letter_to(queue))
        )
    )
    outcome = wire.outcome()
    assert outcome == differs("classic-delivery-limit", postern="Queue.DeclareOk", rabbitmq=406)
    if outcome != 406:
        publisher.send(source, "poison")
        requeue(consumer, consumer.subscribe(source), 2)
        assert dead(consumer, queue, 1) == [("poison", "delivery_limit")]
