"""STOMP's destinations, acknowledgements, receipts, transactions and heartbeats, through stomp.py."""

import os
import socket

import pytest

from support.client import dead_letter_to
from support.cluster import Login, nodes_in
from support.differences import differs
from support.waiting import PATIENCE, eventually


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_messages_of_any_size_cross_the_cluster_in_order(stomper, names, owner, version):
    queue, reader, writer = names.queue(), stomper(3, version=version), stomper(2, version=version)
    assert reader.greeting.headers["version"] == version
    bodies = [os.urandom(size) for size in (0, 1, 70_000, 2_000_000)] + [b"\0\n\n\0"]
    writer.send(f"/queue/{queue}", *bodies)
    reader.subscribe(f"/queue/{queue}", ack="client-individual")
    received = [reader.receive() for _ in bodies]
    assert [each.body for each in received] == bodies
    assert {(each.headers["destination"], each.headers["subscription"]) for each in received} == {
        (f"/queue/{queue}", "0")
    }
    assert [reader.settle(each) for each in received[1:]] == ["done"] * 4
    assert reader.ask("DISCONNECT") == "done"
    owner.await_ready(queue, 1)


def test_headers_are_properties_for_amqp(stomper, queue, consumer, publisher):
    client = stomper(2)
    shared = {
        "content_type": "text/plain",
        "content_encoding": "utf-8",
        "correlation_id": "c",
        "expiration": "60000",
    }
    shared |= {"priority": 3, "timestamp": 1700000000, "type": "t", "user_id": "guest", "app_id": "app"}
    text = "a:b\\c\nd é"
    client.send(
        f"/amq/queue/{queue}",
        "hi",
        persistent="true",
        amqp_message_id="m",
        reply_to="/topic/r",
        k=text,
        **shared,
    )
    message = consumer.get(queue, auto_ack=True)
    assert {name: getattr(message.properties, name) for name in shared} == shared
    assert (message.properties.delivery_mode, message.properties.message_id, message.properties.reply_to) == (
        2,
        "m",
        "/topic/r",
    )
    assert message.headers["k"] == text
    assert sorted(message.headers) == differs(
        "stomp-headers", postern=["k"], rabbitmq=["content-length", "k", "receipt"]
    )

    client.subscribe(f"/amq/queue/{queue}")
    own = {"k": text, "n": 7, "flag": True, "subscription": "forged", "content-length": "1"}
    publisher.send(queue, "back", headers=own, delivery_mode=2, message_id="m", reply_to="inbox", **shared)
    frame = client.receive()
    assert frame.headers.pop("message-id")
    assert frame.headers.pop("flag", None) == differs("stomp-headers", postern="true", rabbitmq=None)
    assert frame.headers == {name.replace("_", "-"): str(value) for name, value in shared.items()} | {
        "subscription": "0",
        "destination": f"/queue/{queue}",
        "redelivered": "false",
        "content-length": "4",
        "persistent": "true",
        "amqp-message-id": "m",
        "reply-to": "/reply-queue/inbox",
        "k": text,
        "n": "7",
    }


def test_each_subscriber_of_a_topic_or_an_exchange_gets_a_copy(stomper, owner, root):
    exchange, reader, writer = owner.exchange("direct"), stomper(3), stomper(2)
    reader.subscribe(f"/topic/{root}.*", id="topic")
    reader.subscribe(f"/exchange/amq.topic/{root}.#", id="wide")
    reader.subscribe(f"/exchange/{exchange}/a%2Fb", id="direct")
    for destination in (
        f"/topic/{root}.a",
        f"/topic/{root}.a.b",
        f"/exchange/{exchange}",
        f"/exchange/{exchange}/a%2Fb",
    ):
        writer.send(destination, "")
    received = [reader.receive().headers for _ in range(4)]
    assert sorted((each["subscription"], each["destination"]) for each in received) == [
        ("direct", f"/exchange/{exchange}/a%2Fb"),
        ("topic", f"/topic/{root}.a"),
        ("wide", f"/topic/{root}.a"),
        ("wide", f"/topic/{root}.a.b"),
    ]


def test_a_subscriptions_own_queue_goes_with_it(stomper, cluster, fresh):
    client = stomper(3, fresh)

    def queues():
        return len(cluster.get(f"queues/{fresh.vhost}"))

    for name in "ab":
        client.subscribe("/topic/news", id=name)
    eventually(queues, 2)
    assert client.ask("UNSUBSCRIBE", id="a") == "done"
    eventually(queues, 1)
    client.drop()
    assert stomper(2, fresh).ask("SUBSCRIBE", destination="/exchange/missing/key", id="0") == "not_found"
    eventually(queues, 0)


def test_a_durable_subscription_waits_in_the_queue_that_rabbitmq_names(stomper, owner):
    lasting = {"id": "audit", "durable": "true", "auto_delete": "false"}
    first, queue = stomper(3), "stomp-subscription-YWydLNkSUx0eFD2iO1Jqhw"
    first.subscribe("/topic/durable.orders", **lasting)
    assert first.ask("DISCONNECT") == "done"
    stomper(2).send("/topic/durable.orders", "while away")
    owner.await_ready(queue, 1)
    second = stomper(1)
    second.subscribe("/topic/durable.orders", **lasting)
    assert second.texts(1) == ["while away"]
    assert second.ask("UNSUBSCRIBE", **lasting) == "done"
    assert not owner.has_queue(queue)


def test_headers_give_a_new_queue_its_arguments(stomper, names, owner):
    queue = names.queue()
    stomper(1).send(f"/queue/{queue}", "a", "b", "c", x_max_length=2)
    assert owner.drain(queue) == ["b", "c"]
    assert (
        stomper(2).ask("SUBSCRIBE", destination=f"/queue/{queue}", id="0", x_max_length=3)
        == "precondition_failed"
    )


def test_prefetch_holds_and_a_nack_requeues_or_dead_letters(stomper, owner, publisher):
    dead = owner.queue()
    queue, client = owner.queue(**dead_letter_to(dead)), stomper(3)
    publisher.send(queue, "a", "b")
    client.subscribe(f"/amq/queue/{queue}", ack="client-individual", prefetch_count=1)
    first = client.receive()
    assert owner.ready(queue) == 1
    client.settle(first, "NACK")
    again = client.receive()
    assert (again.body, again.headers["redelivered"]) == (b"a", "true")
    client.settle(again, "NACK", requeue="false")
    assert (client.texts(1), owner.get(dead).text) == (["b"], "a")


def test_an_ack_in_client_mode_covers_earlier_messages(stomper, owner, publisher):
    other, queue, client = owner.queue(), owner.queue(), stomper(3)
    for name, bodies in ((other, "x"), (queue, "abc")):
        publisher.send(name, *bodies)
        client.subscribe(f"/amq/queue/{name}", id=name, ack="client")
        received = [client.receive() for _ in bodies]
    client.settle(received[1])
    assert client.ask("DISCONNECT") == "done"
    owner.await_ready(queue, 1)
    assert owner.drain(queue) == ["c"]
    owner.await_ready(other, differs("stomp-cumulative-ack", postern=1, rabbitmq=0))


def test_transactions_take_effect_at_their_commit_and_not_at_all_if_aborted(stomper, owner, publisher):
    source, sink, client = owner.queue(), owner.queue(), stomper(3)
    publisher.send(source, "kept", "given back")
    client.subscribe(f"/amq/queue/{source}", ack="client-individual")
    for name in ("committed", "aborted"):
        client.ask("BEGIN", transaction=name)
        assert client.settle(client.receive(), transaction=name) == "done"
        client.tell("SEND", {"destination": f"/amq/queue/{sink}", "transaction": name}, name)
    client.send(f"/amq/queue/{sink}", "outside")
    assert owner.drain(sink) == ["outside"]
    assert [client.ask("ABORT", transaction="aborted"), client.ask("COMMIT", transaction="committed")] == [
        "done"
    ] * 2
    client.send(f"/amq/queue/{sink}", "after")
    assert owner.drain(sink) == ["committed", "after"]
    assert client.ask("COMMIT", transaction="aborted") == "Bad transaction"
    client.drop()
    owner.await_ready(source, 1)
    assert owner.drain(source) == ["given back"]


def test_a_reply_comes_back_to_a_temporary_queue(stomper, queue):
    asker, server = stomper(2), stomper(3)
    server.subscribe(f"/amq/queue/{queue}")
    for question in ("one", "two"):
        asker.send(f"/amq/queue/{queue}", question, reply_to="/temp-queue/answers")
        server.send(server.receive().headers["reply-to"], question.upper())
        answer = asker.receive()
        assert (answer.body.decode(), answer.headers["subscription"]) == (
            question.upper(),
            "/temp-queue/answers",
        )


def test_a_stream_is_read_from_an_offset(stomper, owner, publisher):
    stream, client = owner.queue(queue_type="stream"), stomper(3)
    publisher.send(stream, *"abcd")
    client.subscribe(f"/amq/queue/{stream}", ack="client", prefetch_count=10, x_stream_offset="offset=2")
    assert [
        (each.body, each.headers["x-stream-offset"]) for each in (client.receive(), client.receive())
    ] == [(b"c", "2"), (b"d", "3")]


def test_heartbeats_keep_an_idle_client_and_silence_ends_one(stomper, guest):
    client = stomper(2, heartbeats=(1000, 1000))
    assert client.greeting.headers["heart-beat"] == "1000,1000"
    node = nodes_in("STOMP_NODES")[2]
    with socket.create_connection((node.host, node.port), PATIENCE) as silent:
        silent.sendall(
            f"CONNECT\naccept-version:1.2\nhost:{guest.vhost}\nlogin:guest\npasscode:guest\nheart-beat:1000,0\n\n\0".encode()
        )
        assert silent.makefile("rb").read().startswith(b"CONNECTED\n")
    assert client.heartbeats > 0
    assert client.ask("BEGIN", transaction="t") == "done"


@pytest.mark.parametrize(
    ("command", "headers", "summary"),
    [
        ("SEND", {}, "Missing destination"),
        ("SEND", {"destination": "/nowhere/a"}, "Unknown destination"),
        ("SEND", {"destination": "/topic/a/b"}, "Invalid destination"),
        ("SEND", {"destination": "/topic/a", "message_id": "m"}, "Invalid header"),
        ("SEND", {"destination": "/topic/a", "transaction": "none"}, "Bad transaction"),
        ("SUBSCRIBE", {"destination": "/topic/a", "durable": "true"}, "Missing header"),
        ("UNSUBSCRIBE", {"id": "none"}, "No subscription found"),
        ("ACK", {"id": "none"}, "Invalid header"),
        ("NACK", {}, "Missing header"),
    ],
)
def test_a_frame_that_makes_no_sense_gets_an_error(stomper, command, headers, summary):
    client = stomper(2)
    assert client.ask(command, **headers).capitalize() == summary
    eventually(client.connection.is_connected, differs("stomp-error-closes", postern=False, rabbitmq=True))


def test_what_the_broker_refuses_ends_the_connection(stomper, cluster, fresh, owner):
    cluster.grant(fresh, write="^$", read="^(amq.topic|missing)$")
    for command, headers, summary in [
        ("SEND", {"destination": "/topic/a"}, "access_refused"),
        ("SUBSCRIBE", {"destination": "/topic/a", "id": "0"}, "access_refused"),
        ("SUBSCRIBE", {"destination": "/amq/queue/missing", "id": "0"}, "not_found"),
    ]:
        client = stomper(2, fresh)
        assert client.ask(command, **headers) == summary
        eventually(client.connection.is_connected, False)
    assert stomper(2).ask("SEND", destination="/exchange/missing") == "not_found"
    assert stomper(2).ask("SEND", destination="/topic/a", user_id="another") == "precondition_failed"
    for login in (Login(fresh.vhost, fresh.user, "wrong"), Login("missing")):
        assert stomper(2, login).greeting.headers["message"] == "Bad CONNECT"
    selecting = stomper(2).ask("SUBSCRIBE", destination="/topic/a", id="0", selector="a = 1")
    assert selecting == differs("stomp-selector", postern="Invalid header", rabbitmq="done")


def test_a_subscriber_is_told_when_its_queue_is_deleted(stomper, owner, queue):
    client = stomper(3)
    client.subscribe(f"/amq/queue/{queue}")
    owner.queue_delete(queue)
    assert client.answer().headers["message"] == "Server cancelled subscription"
