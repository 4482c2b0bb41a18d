"""x-message-ttl, expiration and x-expires."""

import time

import pytest
from pika.spec import Basic

from support.client import dead_letter_to
from support.closes import channel_closed
from support.differences import differs
from support.waiting import eventually, throughout

LONG = 600_000


@pytest.fixture
def let_pass(owner):
    """Returns once the broker's own clock has run for that many milliseconds."""

    def let_pass(milliseconds):
        alarm = owner.queue()
        owner.send(owner.queue(message_ttl=milliseconds, **dead_letter_to(alarm)), "ring")
        owner.get(alarm, auto_ack=True)

    return let_pass


@pytest.fixture
def exists(publisher):
    """Asks whether a queue exists by routing to it, because a declare would renew it."""
    return lambda queue: publisher.offer("", queue) == "acked"


@pytest.mark.parametrize(
    ("arguments", "expiration"),
    [
        ({"message_ttl": 200}, None),
        ({}, "200"),
        ({"message_ttl": LONG}, "200"),
        ({"message_ttl": 200}, str(LONG)),
    ],
    ids=["queue", "message", "message sooner", "queue sooner"],
)
def test_a_message_expires_by_the_shorter_time(
    owner, queue, publisher, consumer, queue_type, arguments, expiration
):
    source = owner.queue(queue_type=queue_type, **arguments, **dead_letter_to(queue))
    inbox = consumer.subscribe(queue)
    sent = time.monotonic()
    publisher.send(source, "body", expiration=expiration)
    assert inbox.next().headers["x-first-death-reason"] == "expired"
    assert time.monotonic() - sent >= 0.19
    assert consumer.drain(source) == []


def test_without_a_dead_letter_exchange_it_is_dropped(queue, publisher, consumer):
    publisher.send(queue, "expires", expiration="50")
    publisher.send(queue, "stays", expiration=str(LONG))
    consumer.await_ready(queue, 1)
    assert consumer.drain(queue) == ["stays"]


def test_a_message_behind_one_that_lives_longer(owner, queue, publisher, consumer, let_pass):
    source = owner.queue(**dead_letter_to(queue))
    publisher.send(source, "head")
    publisher.send(source, "behind", expiration="50")
    let_pass(300)
    consumer.await_ready(source, differs("expiry-anywhere", postern=1, rabbitmq=2))
    assert consumer.drain(source) == ["head"]
    assert consumer.get(queue).text == "behind"


@pytest.mark.parametrize(
    ("arguments", "expiration"), [({"message_ttl": 0}, None), ({}, "0")], ids=["queue", "message"]
)
def test_ttl_0_reaches_only_a_consumer_with_room(owner, queue, publisher, consumer, arguments, expiration):
    source = owner.queue(**arguments, **dead_letter_to(queue))
    assert publisher.offer("", source, "no consumer", expiration=expiration) == "acked"
    inbox = consumer.subscribe(source, prefetch=1)
    publisher.send(source, "delivered", "no room", expiration=expiration)
    assert inbox.next().text == "delivered"
    assert [owner.get(queue).text for _ in range(2)] == ["no consumer", "no room"]


def test_an_unacked_message_expires_only_when_requeued(owner, queue, publisher, consumer, let_pass):
    source = owner.queue(message_ttl=200, **dead_letter_to(queue))
    inbox = consumer.subscribe(source)
    publisher.send(source, "body")
    message = inbox.next()
    let_pass(300)
    assert owner.ready(queue) == 0
    consumer.basic_reject(message.tag)
    assert owner.get(queue).headers["x-first-death-reason"] == "expired"
    assert inbox.waiting() == 0


@pytest.mark.parametrize("expiration", ["", "soon", "-1", "1.5", " 1", "315360000001"])
def test_an_invalid_expiration(publisher, expiration):
    with channel_closed(406, Basic.Publish):
        publisher.send("nowhere", "body", expiration=expiration)


def test_an_unused_queue_expires_despite_publishes_and_dead_letters_nothing(owner, queue, exists, queue_type):
    source = owner.queue(queue_type=queue_type, expires=500, **dead_letter_to(queue))
    eventually(lambda: exists(source), False)
    assert not owner.has_queue(source)
    assert owner.ready(queue) == 0


def test_use_renews_a_queue(owner, consumer, exists):
    redeclared, looked_up, polled, consumed = queues = [owner.queue(expires=1000) for _ in range(4)]
    inbox = consumer.subscribe(consumed)

    def use():
        consumer.queue(redeclared, expires=1000)
        consumer.ready(looked_up)
        consumer.drain(polled)
        return [exists(queue) for queue in queues]

    throughout(1.5, use, [True] * 4)
    consumer.basic_cancel(inbox.tag)
    assert exists(consumed)
    eventually(lambda: [exists(queue) for queue in queues], [False] * 4)
