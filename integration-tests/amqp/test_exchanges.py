"""Declaring, deleting and binding exchanges."""

import pytest
from pika.spec import Basic, Exchange, Queue

from support.closes import channel_closed
from support.differences import differs
from support.waiting import eventually

BUILT_IN = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.topic": "topic",
    "amq.headers": "headers",
    "amq.match": "headers",
}

FORBIDDEN = {
    "declare the default": (Exchange.Declare, lambda c, q: c.exchange_declare("", durable=True)),
    "look up the default": (Exchange.Declare, lambda c, q: c.exchange_declare("", passive=True)),
    "delete the default": (Exchange.Delete, lambda c, q: c.exchange_delete("")),
    "bind to the default": (Queue.Bind, lambda c, q: c.queue_bind(q, "", "key")),
    "unbind from the default": (Queue.Unbind, lambda c, q: c.queue_unbind(q, "", q)),
    "the default as source": (Exchange.Bind, lambda c, q: c.exchange_bind("amq.direct", "")),
    "the default as destination": (Exchange.Bind, lambda c, q: c.exchange_bind("", "amq.direct")),
    "declare under amq.": (Exchange.Declare, lambda c, q: c.exchange_declare("amq.mine")),
    "delete a built-in": (Exchange.Delete, lambda c, q: c.exchange_delete("amq.direct")),
    "delete under amq.": (Exchange.Delete, lambda c, q: c.exchange_delete("amq.missing")),
}

MISSING = {
    "passive declare": (Exchange.Declare, lambda c, q: c.exchange_declare("missing", passive=True)),
    "publish": (Basic.Publish, lambda c, q: c.publish("missing", q, "")),
    "publish to amq.default": (Basic.Publish, lambda c, q: c.publish("amq.default", q, "")),
    "bind a queue": (Queue.Bind, lambda c, q: c.queue_bind(q, "missing")),
    "source": (Exchange.Bind, lambda c, q: c.exchange_bind("amq.direct", "missing")),
    "destination": (Exchange.Bind, lambda c, q: c.exchange_bind("missing", "amq.direct")),
}


def test_every_vhost_has_the_built_in_exchanges(consumer):
    for name, kind in BUILT_IN.items():
        assert consumer.has_exchange(name)
        consumer.exchange_declare(name, kind, durable=True)
    assert consumer.has_exchange("amq.rabbitmq.trace") == differs(
        "no-trace-exchange", postern=False, rabbitmq=True
    )
    with channel_closed(406, Exchange.Declare, "inequivalent arg 'durable'"):
        consumer.exchange_declare("amq.direct", "direct", durable=False)


@pytest.mark.parametrize("operation", FORBIDDEN)
def test_reserved_exchanges(publisher, queue, operation):
    method, perform = FORBIDDEN[operation]
    with channel_closed(403, method):
        perform(publisher, queue)


@pytest.mark.parametrize("operation", MISSING)
def test_a_missing_exchange(publisher, queue, operation):
    method, perform = MISSING[operation]
    with channel_closed(404, method):
        perform(publisher, queue)


def test_an_unknown_type(owner):
    with channel_closed(406, Exchange.Declare):
        owner.exchange("unknown")


def test_an_alternate_exchange_must_be_a_string(owner):
    with channel_closed(406, Exchange.Declare):
        owner.exchange(arguments={"alternate-exchange": 1})


@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("type", {"exchange_type": "topic"}),
        ("durable", {"durable": True}),
        ("auto_delete", {"auto_delete": True}),
        ("internal", {"internal": True}),
        ("alternate-exchange", {"arguments": {"alternate-exchange": "other"}}),
    ],
)
def test_a_redeclare_must_be_equivalent(owner, consumer, named, change):
    exchange = owner.exchange("direct")
    consumer.exchange_declare(exchange, "direct", arguments={"ignored": 1})
    consumer.exchange_declare(exchange, passive=True, **change)
    with channel_closed(406, Exchange.Declare, f"inequivalent arg '{named}'"):
        consumer.exchange_declare(exchange, **change)


def test_removing_what_does_not_exist_succeeds(owner, queue):
    assert owner.exchange_delete("missing").method.NAME == "Exchange.DeleteOk"
    for source in ("amq.direct", "missing"):
        for destination in (queue, "missing"):
            assert owner.queue_unbind(destination, source, "key").method.NAME == "Queue.UnbindOk"
        assert owner.exchange_unbind("missing", source, "key").method.NAME == "Exchange.UnbindOk"


def test_deleting_an_exchange_removes_its_bindings(owner, publisher):
    upstream, exchange = owner.exchange("fanout"), owner.exchange("fanout")
    owner.exchange_bind(exchange, upstream)
    queue = owner.bound_queue(exchange)
    assert publisher.offer(upstream, "") == "acked"
    owner.exchange_delete(exchange)
    owner.exchange_declare(exchange, "fanout")
    assert publisher.offer(exchange, "") == "returned"
    owner.queue_bind(queue, exchange)
    assert publisher.offer(upstream, "") == "returned"


def test_if_unused_counts_only_bindings_from_the_exchange(owner, consumer):
    source, destination = owner.exchange(), owner.exchange()
    owner.exchange_bind(destination, source)
    with channel_closed(406, Exchange.Delete):
        consumer.exchange_delete(source, if_unused=True)
    owner.exchange_delete(destination, if_unused=True)
    owner.exchange_delete(source, if_unused=True)
    assert not owner.has_exchange(source)


def test_an_auto_delete_exchange_goes_with_its_last_binding(owner, consumer, queue):
    exchange = owner.exchange(auto_delete=True)
    owner.queue_unbind(queue, exchange, "never bound")
    for key in ("a", "b"):
        owner.queue_bind(queue, exchange, key)
    owner.queue_unbind(queue, exchange, "a")
    assert consumer.has_exchange(exchange)
    owner.queue_unbind(queue, exchange, "b")
    assert not consumer.has_exchange(exchange)


def test_auto_deletion_cascades_from_a_deleted_queue(owner, consumer):
    outer, inner = owner.exchange(auto_delete=True), owner.exchange(auto_delete=True)
    owner.exchange_bind(inner, outer)
    owner.queue_delete(owner.bound_queue(inner))
    eventually(lambda: [consumer.has_exchange(outer), consumer.has_exchange(inner)], [False, False])


def test_an_internal_exchange_is_reached_only_through_another(owner, publisher, consumer):
    front, internal = owner.exchange("fanout"), owner.exchange("fanout", internal=True)
    owner.exchange_bind(internal, front)
    queue = owner.bound_queue(internal)
    publisher.publish(front, "", "through")
    with channel_closed(403, Basic.Publish):
        publisher.publish(internal, "", "direct")
    assert consumer.drain(queue) == ["through"]
