"""Which queues a message reaches. A confirm means that it is in all of them."""

import pytest
from pika.data import LongLong
from pika.spec import Basic, Queue

from support.closes import channel_closed

KEYS = ["", ".", "a", "b", "a.", "a.b", "a.c", "a..c", "a.b.c", "a.b.b.c", "ab", "*"]

TOPICS = {
    "": [""],
    "a": ["a"],
    "a*": [],
    "*": ["a", "b", "ab", "*"],
    "*.*": [".", "a.", "a.b", "a.c"],
    "a.*": ["a.", "a.b", "a.c"],
    "a.*.c": ["a..c", "a.b.c"],
    "#": KEYS,
    "#.#": KEYS,
    "#.*": KEYS[1:],
    "a.#": ["a", "a.", "a.b", "a.c", "a..c", "a.b.c", "a.b.b.c"],
    "a.#.c": ["a.c", "a..c", "a.b.c", "a.b.b.c"],
    "#.b.#": ["b", "a.b", "a.b.c", "a.b.b.c"],
}

HEADERS = {
    "none": None,
    "a": {"a": 1},
    "b": {"b": "two"},
    "a+b": {"a": 1, "b": "two", "other": True},
    "long a": {"a": LongLong(1)},
    "float a": {"a": 1.0},
    "text a": {"a": "1"},
    "void a": {"a": None},
    "bytes b": {"b": b"two"},
    "x": {"x-tag": 1},
    "a+x": {"a": 1, "x-tag": 1},
}
A_IS_ONE = ["a", "a+b", "long a", "a+x"]

HEADER_BINDINGS = {
    "all by default": ({"a": 1, "b": "two"}, ["a+b"]),
    "all": ({"x-match": "all", "a": 1, "b": "two"}, ["a+b"]),
    "any": ({"x-match": "any", "a": 2, "b": "two"}, ["b", "a+b", "bytes b"]),
    "integers of any width": ({"a": 1}, A_IS_ONE),
    "all of nothing": ({}, list(HEADERS)),
    "any of nothing": ({"x-match": "any"}, []),
    "void means present": ({"a": None}, ["a", "a+b", "long a", "float a", "text a", "void a", "a+x"]),
    "all skips x-": ({"x-match": "all", "a": 1, "x-tag": 2}, A_IS_ONE),
    "any skips x-": ({"x-match": "any", "x-tag": 1}, []),
    "all-with-x": ({"x-match": "all-with-x", "a": 1, "x-tag": 1}, ["a+x"]),
    "any-with-x": ({"x-match": "any-with-x", "a": "1", "x-tag": 1}, ["text a", "x", "a+x"]),
}


def test_direct_matches_the_whole_key(owner, publisher, consumer):
    exchange = owner.exchange("direct")
    queues = [owner.bound_queue(exchange, key) for key in ("a", "a", "", "#")]
    for key in ("a", "A", "", "a.b"):
        publisher.publish(exchange, key, key)
    assert [consumer.drain(queue) for queue in queues] == [["a"], ["a"], [""], []]


def test_fanout_reaches_queues_on_every_node(owner, publisher, consumer):
    exchange = owner.exchange("fanout")
    queues = [client.bound_queue(exchange, "ignored") for client in (owner, publisher, consumer)]
    for body in "abc":
        publisher.publish(exchange, "key", body)
    assert [consumer.drain(queue) for queue in queues] == [["a", "b", "c"]] * 3


@pytest.mark.parametrize("pattern", TOPICS)
def test_topic(owner, publisher, consumer, pattern):
    exchange = owner.exchange("topic")
    queue = owner.bound_queue(exchange, pattern)
    for key in KEYS:
        publisher.publish(exchange, key, key)
    assert consumer.drain(queue) == TOPICS[pattern]


@pytest.mark.parametrize("case", HEADER_BINDINGS)
def test_headers(owner, publisher, consumer, case):
    binding, expected = HEADER_BINDINGS[case]
    exchange = owner.exchange("headers")
    queue = owner.bound_queue(exchange, "ignored", binding)
    for name, headers in HEADERS.items():
        publisher.publish(exchange, "", name, headers=headers)
    assert consumer.drain(queue) == expected


@pytest.mark.parametrize("match", ["some", 1])
def test_an_invalid_x_match(owner, match):
    with channel_closed(406, Queue.Bind):
        owner.bound_queue("amq.headers", "", {"x-match": match})


def test_several_matching_bindings_give_one_copy(owner, queue, publisher, consumer):
    for pattern in ("a.b", "a.*", "#"):
        owner.queue_bind(queue, "amq.topic", pattern)
    publisher.publish("amq.topic", "a.b", "once")
    assert consumer.drain(queue) == ["once"]


def test_a_binding_is_its_key_and_its_arguments_in_any_order(owner, queue, publisher):
    exchange = owner.exchange()
    for arguments in (None, None, {"a": 1, "b": 2}):
        owner.queue_bind(queue, exchange, "key", arguments)
    owner.queue_unbind(queue, exchange, "key")
    assert publisher.offer(exchange, "key") == "acked"
    owner.queue_unbind(queue, exchange, "key", {"b": 2, "a": 1})
    assert publisher.offer(exchange, "key") == "returned"


def test_exchanges_bound_in_a_cycle(owner, publisher, consumer):
    first, second, third = (owner.exchange(kind) for kind in ("fanout", "topic", "direct"))
    for destination, source in [(second, first), (third, second), (first, third), (first, first)]:
        owner.exchange_bind(destination, source, "key")
    queue = owner.bound_queue(third, "key")
    owner.queue_bind(queue, second, "key")
    publisher.publish(first, "key", "once")
    message = consumer.get(queue)
    assert (message.method.exchange, message.method.routing_key) == (first, "key")
    assert consumer.drain(queue) == []
    owner.exchange_unbind(second, first, "key")
    assert publisher.offer(first, "key") == "returned"


def test_an_alternate_exchange_takes_what_matches_nothing(owner, publisher, consumer):
    last = owner.exchange("fanout", internal=True)
    middle = owner.exchange(arguments={"alternate-exchange": last})
    front = owner.exchange(arguments={"alternate-exchange": middle})
    matched, rest = owner.bound_queue(front, "known"), owner.bound_queue(last)
    assert [publisher.offer(front, key, key) for key in ("known", "unknown")] == ["acked", "acked"]
    message = consumer.get(rest)
    assert (message.text, message.method.exchange) == ("unknown", front)
    assert (consumer.drain(matched), consumer.drain(rest)) == (["known"], [])


def test_a_binding_to_a_dead_end_still_counts_as_a_match(owner, publisher):
    alternate = owner.exchange("fanout")
    owner.bound_queue(alternate)
    front = owner.exchange(arguments={"alternate-exchange": alternate})
    owner.exchange_bind(owner.exchange(), front, "key")
    assert publisher.offer(front, "key") == "returned"


def test_a_missing_or_circular_alternate_exchange_returns_the_message(owner, names, publisher):
    other = names.exchange()
    exchange = owner.exchange(arguments={"alternate-exchange": other})
    assert publisher.offer(exchange, "key") == "returned"
    owner.exchange_declare(other, arguments={"alternate-exchange": exchange})
    assert publisher.offer(exchange, "key") == "returned"


def test_an_empty_alternate_exchange_means_none(owner, queue, publisher):
    exchange = owner.exchange(arguments={"alternate-exchange": ""})
    assert publisher.offer(exchange, queue) == "returned"


@pytest.mark.parametrize("kind", ["direct", "topic"])
def test_cc_and_bcc_add_routing_keys(owner, publisher, consumer, kind):
    exchange = owner.exchange(kind)
    queues = [owner.bound_queue(exchange, key) for key in ("to", "cc", "bcc")]
    publisher.publish(exchange, "to", "body", headers={"CC": ["cc", "to"], "BCC": ["bcc"]})
    for queue in queues:
        message = consumer.get(queue)
        assert (message.method.routing_key, message.headers) == ("to", {"CC": ["cc", "to"]})
        assert consumer.drain(queue) == []


def test_cc_through_the_default_exchange_skips_what_is_not_a_string(queue, publisher, consumer):
    assert publisher.offer("", "missing", "copy", headers={"CC": [1, queue]}) == "acked"
    assert consumer.drain(queue) == ["copy"]


@pytest.mark.parametrize("name", ["CC", "BCC"])
def test_cc_and_bcc_must_be_arrays(queue, publisher, name):
    with channel_closed(406, Basic.Publish):
        publisher.send(queue, "body", headers={name: queue})


@pytest.mark.parametrize(
    "arguments", [{}, {"hash-header": "key"}, {"hash-property": "correlation_id"}], ids=str
)
def test_consistent_hash(owner, publisher, arguments):
    exchange = owner.exchange("x-consistent-hash", arguments=arguments)
    light, heavy = owner.bound_queue(exchange, "1"), owner.bound_queue(exchange, "4")
    for key in [*map(str, range(100))] * 2:
        publisher.publish(exchange, "" if arguments else key, key, headers={"key": key}, correlation_id=key)
    few, many = set(owner.drain(light)), set(owner.drain(heavy))
    assert (0 < len(few) < len(many), len(few) + len(many)) == (True, 100)
