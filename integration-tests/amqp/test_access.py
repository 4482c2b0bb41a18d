"""Vhosts, permissions and user_id."""

import pytest
from pika.spec import Basic, Connection, Exchange, Queue

from support.closes import channel_closed, connection_closed

RIGHTS = ("configure", "write", "read")

# What each operation needs, as a right and the prefix of the name that it must cover.
# `q` and `x` are an existing queue and exchange; `y` is a second exchange.
OPERATIONS = {
    "declare queue": (Queue.Declare, {"configure": "q"}, lambda c, q, x, y: c.queue(q)),
    "delete queue": (Queue.Delete, {"configure": "q"}, lambda c, q, x, y: c.queue_delete(q)),
    "purge": (Queue.Purge, {"read": "q"}, lambda c, q, x, y: c.queue_purge(q)),
    "get": (Basic.Get, {"read": "q"}, lambda c, q, x, y: c.poll(q)),
    "consume": (Basic.Consume, {"read": "q"}, lambda c, q, x, y: c.subscribe(q)),
    "bind": (Queue.Bind, {"write": "q", "read": "x"}, lambda c, q, x, y: c.queue_bind(q, x)),
    "unbind": (Queue.Unbind, {"write": "q", "read": "x"}, lambda c, q, x, y: c.queue_unbind(q, x)),
    "declare exchange": (Exchange.Declare, {"configure": "x"}, lambda c, q, x, y: c.exchange_declare(x)),
    "delete exchange": (Exchange.Delete, {"configure": "x"}, lambda c, q, x, y: c.exchange_delete(x)),
    "bind exchange": (Exchange.Bind, {"write": "y", "read": "x"}, lambda c, q, x, y: c.exchange_bind(y, x)),
    "unbind exchange": (
        Exchange.Unbind,
        {"write": "y", "read": "x"},
        lambda c, q, x, y: c.exchange_unbind(y, x),
    ),
    "publish": (Basic.Publish, {"write": "x"}, lambda c, q, x, y: c.publish(x, "", "")),
    "publish to the default exchange": (
        Basic.Publish,
        {"write": r"amq\.default$"},
        lambda c, q, x, y: c.send(q, ""),
    ),
    "declare with a dead-letter exchange": (
        Queue.Declare,
        {"configure": "q", "read": "q", "write": "x"},
        lambda c, q, x, y: c.queue(dead_letter_exchange=x),
    ),
    "declare with an alternate exchange": (
        Exchange.Declare,
        {"configure": "exchange", "read": "exchange", "write": "y"},
        lambda c, q, x, y: c.exchange(arguments={"alternate-exchange": y}),
    ),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_operation_needs_exactly_its_permissions(cluster, user, connect, owner, names, queue, operation):
    method, needs, perform = OPERATIONS[operation]
    exchanges = names.exchange("x"), names.exchange("y")
    for exchange in exchanges:
        owner.exchange_declare(exchange)

    def attempt(**rights):
        cluster.grant(user, **rights)
        client = connect(2, user)
        client.confirm_delivery()
        perform(client, queue, *exchanges)

    for right, prefix in needs.items():
        with channel_closed(403, method):
            # Every other name stays allowed, so the refusal is about this one.
            attempt(**{right: f"^[^{prefix[0]}]"})
    attempt(**{right: f"^{needs[right]}" if right in needs else "^$" for right in RIGHTS})


def test_a_passive_declare_needs_no_permission(cluster, user, connect, owner, queue):
    cluster.grant(user, "^$", "^$", "^$")
    client = connect(2, user)
    assert client.has_queue(queue)
    assert client.has_exchange(owner.exchange())


def test_a_server_named_queue_is_checked_under_its_new_name(cluster, user, connect):
    cluster.grant(user, configure=r"^amq\.gen-")
    assert connect(2, user).queue_declare("", exclusive=True).method.queue.startswith("amq.gen-")
    cluster.grant(user, configure="^other")
    with channel_closed(403, Queue.Declare):
        connect(2, user).queue_declare("", exclusive=True)


def test_permission_is_checked_before_existence(cluster, user, connect):
    cluster.grant(user, "^$", "^$", "^$")
    with channel_closed(403, Basic.Get):
        connect(2, user).poll("missing")


def test_a_vhost_needs_a_grant(cluster, user, connect):
    cluster.grant(user)
    cluster.revoke(user)
    with connection_closed(530, Connection.Open):
        connect(3, user)


def test_vhosts_share_nothing(queue, owner, publisher, consumer, connect, elsewhere):
    owner.queue_bind(queue, "amq.fanout")
    stranger = connect(1, elsewhere)
    stranger.confirm_delivery()
    assert not stranger.has_queue(queue)
    assert stranger.offer("amq.fanout", "") == "returned"
    stranger.queue(queue, max_length=5)
    stranger.send(queue, "theirs")
    publisher.send(queue, "ours")
    assert (consumer.drain(queue), stranger.drain(queue)) == (["ours"], ["theirs"])


def test_deleting_a_vhost_closes_its_connections(cluster, dial):
    login = cluster.add_vhost()
    wire = dial(3, login).open()
    cluster.delete_vhost(login)
    wire.expect_connection_close(320, None)


def test_user_id_must_be_the_publishers(cluster, user, connect, queue, publisher, consumer):
    cluster.grant(user)
    client = connect(2, user)
    client.confirm_delivery()
    client.send(queue, "honest", user_id=user.user)
    with channel_closed(406, Basic.Publish):
        client.send(queue, "forged", user_id="guest")
    with channel_closed(406, Basic.Publish):
        publisher.send(queue, "forged by an administrator", user_id=user.user)
    assert consumer.get(queue).properties.user_id == user.user
    assert consumer.drain(queue) == []
