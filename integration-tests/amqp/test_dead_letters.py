"""Dead-letter routing, the x-death headers and the cycle rule."""

from datetime import datetime, timedelta, timezone
from unittest.mock import ANY

import pytest

from support.client import dead_letter_to


def death(queue, reason, keys, exchange="", count=1):
    return {
        "queue": queue,
        "reason": reason,
        "routing-keys": keys,
        "exchange": exchange,
        "count": count,
        "time": ANY,
    }


def summary(which, queue, reason, exchange=""):
    return {
        f"x-{which}-death-queue": queue,
        f"x-{which}-death-reason": reason,
        f"x-{which}-death-exchange": exchange,
    }


def history(message):
    return [(entry["queue"], entry["reason"], entry["count"]) for entry in message.headers["x-death"]]


def reject_next(client, queue):
    client.basic_reject(client.get(queue).tag, requeue=False)


def test_a_rejected_message_in_full(owner, publisher, consumer, queue_type):
    graveyard = owner.exchange("fanout", internal=True)
    dead = publisher.bound_queue(graveyard)
    source = owner.bound_queue("amq.direct", "key", queue_type=queue_type, dead_letter_exchange=graveyard)
    publisher.publish("amq.direct", "key", "body", headers={"mine": 1}, message_id="id", user_id="guest")
    reject_next(consumer, source)
    message = consumer.get(dead)
    assert (message.method.exchange, message.method.routing_key, message.method.redelivered) == (
        graveyard,
        "key",
        False,
    )
    assert (message.text, message.properties.message_id, message.properties.user_id) == (
        "body",
        "id",
        "guest",
    )
    assert message.headers == {
        "mine": 1,
        "x-death": [death(source, "rejected", ["key"], "amq.direct")],
        **summary("first", source, "rejected", "amq.direct"),
        **summary("last", source, "rejected", "amq.direct"),
    }
    assert abs(message.headers["x-death"][0]["time"] - datetime.now(timezone.utc)) < timedelta(minutes=1)


def test_a_multiple_nack_keeps_the_order(owner, queue, publisher, consumer):
    source = owner.queue(**dead_letter_to(queue))
    publisher.send(source, *"abc")
    consumer.subscribe(source).take(3)
    consumer.basic_nack(3, multiple=True, requeue=False)
    messages = [consumer.get(queue) for _ in range(3)]
    assert [message.text for message in messages] == list("abc")
    assert {(message.method.exchange, message.method.routing_key) for message in messages} == {("", queue)}


@pytest.mark.parametrize(("expiration", "reason"), [("10", "expired"), ("600000", "rejected")])
def test_expiration_moves_into_the_entry(owner, queue, publisher, consumer, expiration, reason):
    source = owner.queue(**dead_letter_to(queue))
    publisher.send(source, "body", expiration=expiration)
    if reason == "rejected":
        reject_next(consumer, source)
    message = consumer.get(queue)
    assert message.properties.expiration is None
    assert message.headers["x-death"] == [
        death(source, reason, [source]) | {"original-expiration": expiration}
    ]


def test_a_retry_loop_counts_and_puts_the_latest_first(owner, names, publisher, consumer):
    work = names.queue()
    wait = publisher.queue(message_ttl=10, **dead_letter_to(work))
    owner.bound_queue("amq.direct", "key", name=work, **dead_letter_to(wait))
    publisher.publish("amq.direct", "key", "job")
    for _ in range(3):
        reject_next(consumer, work)
    # A repeat raises the count, and keeps the first exchange and keys.
    assert consumer.get(work).headers == {
        "x-death": [
            death(wait, "expired", [wait], count=3),
            death(work, "rejected", ["key"], "amq.direct", 3),
        ],
        **summary("first", work, "rejected", "amq.direct"),
        **summary("last", wait, "expired"),
    }


def test_each_reason_has_its_own_entry(owner, names, publisher, consumer):
    first = names.queue()
    second = owner.queue(**dead_letter_to(first))
    owner.queue(first, **dead_letter_to(second))
    publisher.send(first, "body", expiration="0")
    for queue in (second, first, second):
        reject_next(consumer, queue)
    assert history(consumer.get(first)) == [
        (second, "rejected", 2),
        (first, "rejected", 1),
        (first, "expired", 1),
    ]


@pytest.fixture
def copied(owner, publisher, consumer):
    """Dead-letters a message with CC and BCC. Returns the source, and a queue for each key."""

    def copied(**arguments):
        graveyard = owner.exchange()
        queues = {key: owner.bound_queue(graveyard, key) for key in ("to", "cc", "bcc", "new")}
        source = owner.bound_queue("amq.direct", "to", dead_letter_exchange=graveyard, **arguments)
        publisher.publish("amq.direct", "to", "body", headers={"CC": ["cc"], "BCC": ["bcc"]})
        reject_next(consumer, source)
        return source, queues

    return copied


def test_a_dead_letter_is_routed_by_all_its_keys(copied, consumer):
    source, queues = copied()
    for key in ("to", "cc", "bcc"):
        message = consumer.get(queues[key])
        assert (message.method.routing_key, message.headers["CC"]) == ("to", ["cc"])
        assert message.headers["x-death"] == [death(source, "rejected", ["to", "cc"], "amq.direct")]
        assert "BCC" not in message.headers


def test_a_dead_letter_routing_key_replaces_all_keys(copied, consumer):
    source, queues = copied(dead_letter_routing_key="new")
    message = consumer.get(queues["new"])
    assert (message.method.routing_key, message.headers["CC"]) == ("new", ["cc"])
    assert message.headers["x-death"] == [death(source, "rejected", ["to", "cc"], "amq.direct")]
    assert [consumer.drain(queue) for queue in queues.values()] == [[]] * 4


def test_a_republished_x_death_is_carried_but_not_continued(owner, queue, publisher, consumer):
    source = owner.queue(**dead_letter_to(queue))
    publisher.send(source, "body")
    reject_next(consumer, source)
    headers = consumer.get(queue, auto_ack=True).headers
    headers["x-death"][0]["count"] = 5
    headers["x-death"].append(headers["x-death"][0] | {"queue": "earlier"})
    headers["x-first-death-queue"] = "earlier"
    publisher.send(source, "body", headers=headers)
    message = consumer.get(source)
    assert message.headers == headers
    consumer.basic_reject(message.tag, requeue=False)
    message = consumer.get(queue)
    assert history(message) == [(source, "rejected", 1)]
    assert message.headers["x-first-death-queue"] == source


def test_a_malformed_x_death_is_replaced(owner, queue, publisher, consumer):
    source = owner.queue(message_ttl=0, **dead_letter_to(queue))
    publisher.send(source, "body", headers={"x-death": "nonsense"})
    assert history(consumer.get(queue)) == [(source, "expired", 1)]


def test_a_cycle_without_a_reject_ends(owner, publisher, consumer):
    """Only the queue that would close the cycle is left out; the witness gets its copy."""
    exchange = owner.exchange("fanout")
    second = publisher.queue(message_ttl=0, dead_letter_exchange=exchange)
    first = owner.bound_queue(exchange, **dead_letter_to(second))
    witness = owner.bound_queue(exchange)
    for body in ("cycles", "sentinel"):
        publisher.send(first, body, expiration="0")
        message = consumer.get(witness)
        assert (message.text, history(message)) == (body, [(second, "expired", 1), (first, "expired", 1)])
    assert consumer.drain(first) == []


def test_overflow_into_the_same_queue_ends(owner, publisher, consumer):
    queue = owner.queue(max_length=1, dead_letter_exchange="")
    publisher.send(queue, "a", "b")
    assert consumer.drain(queue) == ["b"]


def test_a_reject_may_return_to_the_same_queue(owner, publisher, consumer):
    queue = owner.queue(dead_letter_exchange="")
    publisher.send(queue, "body")
    for _ in range(2):
        reject_next(consumer, queue)
    assert history(consumer.get(queue)) == [(queue, "rejected", 2)]


def test_a_missing_dead_letter_exchange_drops_the_message(owner, names, queue, publisher, consumer):
    graveyard = names.exchange()
    source = owner.queue(message_ttl=0, dead_letter_exchange=graveyard)
    publisher.send(source, "dropped")
    assert consumer.drain(source) == []
    owner.exchange_declare(graveyard, "fanout")
    owner.queue_bind(queue, graveyard)
    publisher.send(source, "sentinel")
    assert consumer.get(queue).text == "sentinel"


def test_a_dead_letter_follows_an_alternate_exchange(owner, publisher, consumer):
    alternate = owner.exchange("headers")
    dead = owner.bound_queue(alternate, binding={"x-match": "all-with-x", "x-first-death-reason": "expired"})
    graveyard = owner.exchange(arguments={"alternate-exchange": alternate})
    publisher.send(owner.queue(message_ttl=0, dead_letter_exchange=graveyard), "body")
    assert consumer.get(dead).method.exchange == graveyard


def test_ack_and_purge_dead_letter_nothing(owner, queue, publisher, consumer):
    source = owner.queue(**dead_letter_to(queue))
    publisher.send(source, "acked", "purged")
    consumer.basic_ack(consumer.get(source).tag)
    consumer.queue_purge(source)
    publisher.send(source, "sentinel")
    reject_next(consumer, source)
    assert consumer.get(queue).text == "sentinel"
