"""Users in bulk, patterns, topic permissions and impersonation."""

import pytest
from pika.exceptions import ConnectionClosedByBroker
from pika.spec import Basic, Exchange, Queue

from support.closes import channel_closed
from support.cluster import Login, unique
from support.differences import differs
from support.waiting import PATIENCE, eventually


def limit_topics(cluster, login, exchange="amq.topic", write="", read=""):
    grant = {"exchange": exchange, "write": write, "read": read}
    return cluster.status("PUT", f"topic-permissions/{login.vhost}/{login.user}", grant)


def confirming(client):
    client.confirm_delivery()
    return client


def test_users_are_listed_and_deleted_in_bulk(cluster, fresh):
    idle = Login("", unique("idle"), "password")
    cluster.add_user(idle)
    names = {user["name"] for user in cluster.get("users/without-permissions")}
    assert idle.user in names
    assert fresh.user not in names
    is_hidden = cluster.get(f"users/{idle.user}")["password_hash"] == "(hidden)"
    assert is_hidden == differs("hidden-hash", postern=True, rabbitmq=False)
    assert cluster.status("POST", "users/bulk-delete", {"users": [idle.user, "nobody", fresh.user]}) == 204
    assert [cluster.status("GET", f"users/{login.user}") for login in (idle, fresh)] == [404, 404]


def test_all_of_a_users_connections_are_closed_at_once(cluster, fresh, visit, owner):
    clients, path = [visit(1), visit(3)], f"connections/username/{fresh.user}"
    eventually(lambda: [each["user"] for each in cluster.get(path)], [fresh.user] * 2)
    assert cluster.status("DELETE", path) == 204
    for client in clients:
        with pytest.raises(ConnectionClosedByBroker) as closed:
            client.connection.sleep(PATIENCE)
        assert closed.value.reply_code == 320
    owner.round_trip()


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        (r"^(?!secret).*", "open", "secrets"),
        (r"^{username}-.*|^shared$", "{username}-a", "USER-a"),
        (r"^\Qa.b\E$", "a.b", "a-b"),
        (r"^[\w-.]+$", "a-b.c", "a:b"),
        (r"^a\-b\/c\_d$", "a-b/c_d", "a-b/c-d"),
        (r"^jobs\Z", "jobs", "jobs2"),
        (r"^(\w+)\.\1$", "a.a", "a.b"),
    ],
)
def test_a_pattern_is_pcre(cluster, fresh, visit, pattern, allowed, refused):
    cluster.grant(fresh, configure=pattern)
    client = visit(2)
    client.queue(allowed)
    with channel_closed(403, Queue.Declare):
        client.queue(refused.replace("USER", fresh.user))


def test_topic_permissions_are_set_listed_and_removed(cluster, fresh):
    path = f"topic-permissions/{fresh.vhost}/{fresh.user}"
    assert cluster.status("GET", path) == 404
    assert [limit_topics(cluster, fresh, exchange, "^w", "^r") for exchange in ("a", "b")] == [201, 204]
    grants = [
        {"vhost": fresh.vhost, "user": fresh.user, "exchange": name, "write": "^w", "read": "^r"}
        for name in "ab"
    ]
    for listing in (path, f"vhosts/{fresh.vhost}/topic-permissions", f"users/{fresh.user}/topic-permissions"):
        assert sorted(cluster.get(listing), key=lambda grant: grant["exchange"]) == grants
    assert limit_topics(cluster, fresh, write="(") == 400
    assert limit_topics(cluster, Login(fresh.vhost, "nobody")) == 400
    assert (cluster.status("DELETE", f"{path}/a"), cluster.get(path)) == (204, grants[1:])
    assert [cluster.status("DELETE", path) for _ in range(2)] == [204, 404]


def test_a_topic_permission_limits_publishes_and_bindings(cluster, fresh, visit):
    limit_topics(cluster, fresh, write=r"^{vhost}\.{username}\.", read=r"^public\.")
    limit_topics(cluster, fresh, exchange="amq.direct")
    client = confirming(visit(2))
    client.queue("q")
    client.queue_bind("q", "amq.topic", "public.#")
    client.publish("amq.topic", f"{fresh.vhost}.{fresh.user}.a", "own")
    client.publish("amq.direct", "any", "it is no topic exchange")
    with channel_closed(403, Basic.Publish, "topic"):
        client.publish("amq.topic", f"{fresh.vhost}.other.a", "another's")
    with channel_closed(403, Queue.Bind, "topic"):
        visit().queue_bind("q", "amq.topic", "#")
    with channel_closed(403, Exchange.Bind, "topic"):
        visit().exchange_bind("amq.fanout", "amq.topic", "#")


def test_a_copy_cannot_get_round_a_topic_permission(cluster, fresh, visit):
    limit_topics(cluster, fresh, write="^own$")
    client = confirming(visit())
    with channel_closed(403, Basic.Publish, "other"):
        client.publish("amq.topic", "own", "m", headers={"BCC": ["other"]})


def test_only_an_impersonator_publishes_as_another(cluster, fresh, visit):
    cluster.add_user(fresh, tags="administrator")
    client = confirming(visit(2))
    client.queue("q")
    with channel_closed(406, Basic.Publish, "user_id"):
        client.send("q", "refused", user_id="ada")
    cluster.add_user(fresh, tags="impersonator")
    client = confirming(visit(3))
    client.send("q", "taken", user_id="ada")
    assert client.get("q").properties.user_id == "ada"
