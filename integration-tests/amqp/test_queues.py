"""Declaring, purging and deleting queues, and their lifetimes."""

import pytest
from pika.spec import Basic, Queue

from support.client import x_arguments
from support.closes import channel_closed
from support.waiting import eventually

USES = {
    "passive declare": (Queue.Declare, lambda c, q: c.ready(q)),
    "bind": (Queue.Bind, lambda c, q: c.queue_bind(q, "amq.direct", "key")),
    "purge": (Queue.Purge, lambda c, q: c.queue_purge(q)),
    "get": (Basic.Get, lambda c, q: c.poll(q)),
    "consume": (Basic.Consume, lambda c, q: c.subscribe(q)),
}
LOCKED = USES | {
    "declare": (Queue.Declare, lambda c, q: c.queue_declare(q)),
    "exclusive declare": (Queue.Declare, lambda c, q: c.queue_declare(q, exclusive=True)),
    "unbind": (Queue.Unbind, lambda c, q: c.queue_unbind(q, "amq.direct", "key")),
    "delete": (Queue.Delete, lambda c, q: c.queue_delete(q)),
}


def exclusive_queue(client, **options):
    return client.queue_declare("", exclusive=True, **options).method.queue


def test_a_declare_counts_ready_messages_and_consumers(owner, publisher, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    publisher.send(queue, "a", "b", "c")
    consumer.subscribe(queue, prefetch=1).next()
    publisher.await_ready(queue, 2)
    reply = publisher.queue_declare(queue, durable=True, arguments=x_arguments(queue_type=queue_type)).method
    assert (reply.queue, reply.message_count, reply.consumer_count) == (queue, 2, 1)


def test_a_transient_queue_can_be_shared(owner, publisher, consumer):
    queue = owner.queue(durable=False)
    consumer.queue(queue, durable=False)
    publisher.send(queue, "shared")
    owner.connection.close()
    assert consumer.drain(queue) == ["shared"]


def test_server_named_queues(owner, names, publisher, consumer):
    names.queues += [client.queue_declare("").method.queue for client in (owner, owner, publisher)]
    assert len(set(names.queues)) == 3
    for queue in names.queues:
        assert queue.startswith("amq.gen-")
        publisher.send(queue, queue)
        assert consumer.drain(queue) == [queue]


def test_a_name_under_amq_is_refused_even_if_it_exists(owner):
    for name in ("amq.mine", exclusive_queue(owner)):
        with channel_closed(403, Queue.Declare):
            owner.another_channel().queue_declare(name, exclusive=True)


@pytest.mark.parametrize("prefix", ["żółć /%#*'\"\\", "n" * 242], ids=["punctuation", "longest"])
def test_unusual_names(owner, names, publisher, consumer, prefix):
    queue = owner.queue(names.queue(prefix))
    publisher.send(queue, "body")
    assert consumer.get(queue).method.routing_key == queue


def test_line_breaks_are_stripped_from_names(owner, names, wire):
    queue, exchange = names.queue(), names.exchange()
    assert wire.call(Queue.Declare(queue=f"{queue}\r\n")).queue == queue
    owner.exchange_declare(f"{exchange}\n")
    assert owner.has_exchange(exchange)


def test_a_long_name_in_a_reply_text_is_cut_short(owner):
    with channel_closed(404, Queue.Declare, "no queue"):
        owner.ready("n" * 255)


@pytest.mark.parametrize("use", USES)
def test_a_missing_queue(consumer, use):
    method, perform = USES[use]
    with channel_closed(404, method, "no queue"):
        perform(consumer, "missing")


def test_an_empty_name_means_the_last_queue_declared(queue, publisher, consumer):
    consumer.ready(queue)
    consumer.queue_bind("", "amq.direct", "")
    # With no name and no key, the key is the queue's name too.
    for body in "ab":
        publisher.publish("amq.direct", queue, body)
    assert consumer.get("", auto_ack=True).text == "a"
    assert consumer.queue_purge("").method.message_count == 1
    consumer.queue_unbind("", "amq.direct", "")
    assert publisher.offer("amq.direct", queue) == "returned"
    inbox = consumer.subscribe("")
    publisher.send(queue, "c")
    assert inbox.next().text == "c"
    consumer.queue_delete("")
    assert not publisher.has_queue(queue)


def test_a_passive_declare_takes_an_empty_name_literally(owner, queue):
    with channel_closed(404, Queue.Declare):
        owner.ready("")


def test_an_empty_name_on_a_channel_that_declared_nothing(owner, queue):
    with channel_closed(404, Basic.Get):
        owner.another_channel().poll("")


def test_purge_spares_unacked_messages(owner, publisher, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    publisher.send(queue, "held", "a", "b")
    held = consumer.get(queue)
    assert publisher.queue_purge(queue).method.message_count == 2
    consumer.basic_reject(held.tag)
    assert consumer.get(queue).text == "held"
    assert consumer.drain(queue) == []


def test_delete_takes_messages_and_bindings(owner, publisher, consumer):
    exchange = owner.exchange("fanout")
    queue = owner.bound_queue(exchange)
    publisher.send(queue, "held", "a", "b")
    consumer.get(queue)
    assert publisher.queue_delete(queue).method.message_count == 2
    assert publisher.queue_delete(queue).method.message_count == 0
    owner.queue(queue)
    assert publisher.offer(exchange, "") == "returned"
    assert consumer.drain(queue) == []


def test_settling_after_a_delete_leaves_a_new_queue_of_that_name_alone(owner, queue, publisher, consumer):
    publisher.send(queue, "old", "old")
    first, second = consumer.get(queue), consumer.get(queue)
    owner.queue_delete(queue)
    owner.queue(queue)
    publisher.send(queue, "a", "b")
    consumer.basic_ack(first.tag)
    consumer.basic_reject(second.tag)
    assert consumer.drain(queue) == ["a", "b"]


def test_delete_if_empty_counts_only_ready_messages(queue, publisher, consumer):
    publisher.send(queue, "body")
    with channel_closed(406, Queue.Delete):
        publisher.another_channel().queue_delete(queue, if_empty=True)
    consumer.get(queue)
    publisher.queue_delete(queue, if_empty=True)
    assert not consumer.has_queue(queue)


def test_delete_if_unused(queue, publisher, consumer):
    inbox = consumer.subscribe(queue)
    with channel_closed(406, Queue.Delete):
        publisher.another_channel().queue_delete(queue, if_unused=True)
    consumer.basic_cancel(inbox.tag)
    publisher.queue_delete(queue, if_unused=True)
    assert not consumer.has_queue(queue)


@pytest.mark.parametrize("use", LOCKED)
def test_an_exclusive_queue_is_locked_against_other_connections(owner, names, consumer, use):
    method, perform = LOCKED[use]
    queue = owner.queue_declare(names.queue(), exclusive=True).method.queue
    owner.queue_bind(queue, "amq.direct", "key")
    with channel_closed(405, method):
        perform(consumer, queue)


def test_an_exclusive_queue_belongs_to_the_connection_not_the_channel(owner, publisher):
    queue = exclusive_queue(owner)
    other = owner.another_channel()
    owner.close()
    publisher.send(queue, "from anyone")
    assert other.drain(queue) == ["from anyone"]


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_redeclare_cannot_change_exclusivity(owner, names, exclusive):
    queue = owner.queue_declare(names.queue(), exclusive=exclusive).method.queue
    with channel_closed(405, Queue.Declare):
        owner.queue_declare(queue, exclusive=not exclusive)


def test_an_exclusive_queue_is_never_durable(owner, names):
    queue = owner.queue_declare(names.queue(), exclusive=True, durable=True).method.queue
    assert owner.queue_declare(queue, exclusive=True, durable=False).method.queue == queue


def test_an_exclusive_queue_is_gone_when_its_connection_has_closed(owner, consumer):
    queue = exclusive_queue(owner)
    owner.connection.close()
    assert not consumer.has_queue(queue)


def test_an_exclusive_queue_goes_with_a_dropped_socket(wire, consumer):
    queue = wire.call(Queue.Declare(exclusive=True)).queue
    assert consumer.has_queue(queue)
    wire.drop()
    eventually(lambda: consumer.has_queue(queue), False)


def test_many_short_lived_reply_queues(publisher, consumer):
    for number in range(30):
        queue = exclusive_queue(consumer, auto_delete=True)
        inbox = consumer.subscribe(queue, auto_ack=True)
        publisher.send(queue, str(number))
        assert inbox.next().text == str(number)
        consumer.basic_cancel(inbox.tag)
    eventually(lambda: publisher.has_queue(queue), False)


@pytest.mark.parametrize("ending", ["cancel", "channel", "connection"])
def test_an_auto_delete_queue_goes_with_its_last_consumer(owner, publisher, consumer, ending):
    queue = owner.queue(auto_delete=True)
    publisher.send(queue, "a get is no consumer")
    consumer.drain(queue)
    first, last = publisher.subscribe(queue), consumer.subscribe(queue)
    publisher.basic_cancel(first.tag)
    assert owner.consumers(queue) == 1
    {
        "cancel": lambda: consumer.basic_cancel(last.tag),
        "channel": consumer.close,
        "connection": consumer.connection.close,
    }[ending]()
    eventually(lambda: owner.has_queue(queue), False)
