"""Which arguments a queue accepts, and when a redeclare is equivalent."""

import pytest
from pika.spec import Queue

from support.client import x_arguments
from support.closes import channel_closed

TEN_YEARS = 315_360_000_000

INVALID = [
    {"message_ttl": -1},
    {"message_ttl": "1000"},
    {"message_ttl": 1000.0},
    {"message_ttl": TEN_YEARS + 1},
    {"expires": 0},
    {"expires": TEN_YEARS + 1},
    {"max_length": -1},
    {"max_length": None},
    {"max_length_bytes": -1},
    {"overflow": "unknown"},
    {"dead_letter_exchange": 1},
    {"dead_letter_routing_key": "without an exchange"},
    {"max_priority": -1},
    {"max_priority": 256},
    {"single_active_consumer": "true"},
    {"queue_type": "unknown"},
    {"queue_mode": "unknown"},
]

COMPARED = {
    "message_ttl": (1000, 2000),
    "expires": (60_000, 70_000),
    "max_length": (1, 2),
    "max_length_bytes": (1, 2),
    "overflow": ("drop-head", "reject-publish"),
    "dead_letter_exchange": ("", "other"),
    "max_priority": (1, 2),
    "single_active_consumer": (False, True),
}


def inequivalent(name):
    return channel_closed(406, Queue.Declare, f"inequivalent arg '{name}'")


@pytest.mark.parametrize("arguments", INVALID, ids=str)
def test_an_invalid_argument(owner, names, consumer, arguments):
    queue = names.queue()
    with channel_closed(406, Queue.Declare):
        owner.queue(queue, **arguments)
    assert not consumer.has_queue(queue)


@pytest.mark.parametrize(
    "arguments",
    [
        {"message_ttl": TEN_YEARS, "expires": TEN_YEARS, "max_priority": 255},
        {"max_priority": 0},
        {"queue_mode": "lazy", "queue_version": 2, "queue_leader_locator": "balanced", "ha_policy": "all"},
        {"queue_type": "quorum", "quorum_initial_group_size": 3, "dead_letter_strategy": "at-most-once"},
    ],
    ids=["largest", "no priorities", "classic tuning", "quorum tuning"],
)
def test_accepted_arguments(owner, publisher, consumer, arguments):
    queue = owner.queue(**arguments)
    publisher.queue(queue, **arguments)
    publisher.send(queue, "body")
    assert consumer.drain(queue) == ["body"]


@pytest.mark.parametrize("name", COMPARED)
def test_a_redeclare_must_repeat_an_argument(owner, queue, consumer, name):
    value, other = COMPARED[name]
    (argument,) = x_arguments(**{name: value})
    declared = owner.queue(**{name: value})
    consumer.queue(declared, **{name: value})
    for target, arguments in [(declared, {name: other}), (declared, {}), (queue, {name: value})]:
        with inequivalent(argument):
            consumer.another_channel().queue(target, **arguments)


def test_a_redeclare_must_repeat_the_dead_letter_routing_key(owner, consumer):
    queue = owner.queue(dead_letter_exchange="", dead_letter_routing_key="a")
    with inequivalent("x-dead-letter-routing-key"):
        consumer.queue(queue, dead_letter_exchange="", dead_letter_routing_key="b")


@pytest.mark.parametrize(("flag", "value"), [("durable", False), ("auto_delete", True)])
def test_a_redeclare_must_repeat_the_flags(queue, consumer, flag, value):
    with inequivalent(flag):
        consumer.queue(queue, **{flag: value})


def test_a_redeclare_ignores_other_arguments(owner, consumer):
    queue = owner.queue(custom=1, consumer_timeout=60_000)
    arguments = x_arguments(custom=2, consumer_timeout=70_000)
    assert consumer.queue_declare(queue, durable=True, arguments=arguments).method.queue == queue


def test_a_passive_declare_ignores_everything_but_the_name(queue, consumer):
    reply = consumer.queue_declare(queue, passive=True, exclusive=True, arguments=x_arguments(max_length=-1))
    assert reply.method.queue == queue


def test_no_type_means_classic(owner, consumer):
    consumer.queue(owner.queue(), queue_type="classic")
    consumer.queue(owner.queue(queue_type="classic"))
    with inequivalent("x-queue-type"):
        consumer.another_channel().queue(owner.queue(), queue_type="quorum")
    with inequivalent("x-queue-type"):
        consumer.queue(owner.queue(queue_type="quorum"))


@pytest.mark.parametrize(
    "change", [{"durable": False}, {"auto_delete": True}, {"exclusive": True}, {"queue": ""}], ids=str
)
def test_a_quorum_queue_is_durable_shared_and_named(owner, names, change):
    options = {"queue": names.queue(), "durable": True} | change
    with channel_closed(406, Queue.Declare):
        owner.queue_declare(**options, arguments=x_arguments(queue_type="quorum"))
