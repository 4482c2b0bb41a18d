"""Definitions files as RabbitMQ writes and reads them."""

import base64
import hashlib

import pytest
from pika.exceptions import AMQPConnectionError
from pika.spec import Basic

from support.closes import channel_closed
from support.cluster import Login, unique
from support.differences import differs


def salted(password, algorithm):
    return base64.b64encode(b"salt" + hashlib.new(algorithm, b"salt" + password.encode()).digest()).decode()


def everything(login):
    return {"user": login.user, "vhost": login.vhost, "configure": ".*", "write": ".*", "read": ".*"}


def load(cluster, definitions):
    status, answer = cluster.api("POST", "definitions", definitions)
    assert status == differs("import-report", postern=200, rabbitmq=204), answer


def exported(cluster, login):
    """What the export says of this vhost and this user."""

    def is_own(entry):
        return login.vhost == entry.get("vhost") or entry.get("name") in (login.vhost, login.user)

    sections = cluster.get("definitions").items()
    return {name: list(filter(is_own, entries)) for name, entries in sections if isinstance(entries, list)}


def test_one_users_hash_does_not_spoil_a_file(cluster, fresh, visit):
    unknown = Login(fresh.vhost, unique("bcrypt"), "pw")
    users = [
        {
            "name": unknown.user,
            "password_hash": "c2FsdA==",
            "hashing_algorithm": "some_bcrypt_plugin",
            "tags": "",
        },
        {"name": fresh.user, "password_hash": salted("old", "md5"), "tags": ""},
    ]
    load(cluster, {"rabbit_version": "3.3.5", "users": users, "permissions": [everything(unknown)]})
    visit(2, Login(fresh.vhost, fresh.user, "old"))
    with pytest.raises(AMQPConnectionError):
        visit(2, unknown)
    cluster.delete_user(unknown)


def test_everything_comes_back_from_an_export(cluster, fresh, visit):
    vhost, user = fresh.vhost, fresh.user
    settings = {"description": "billing", "tags": "a", "default_queue_type": "quorum"}
    cap = {"pattern": ".*", "apply-to": "queues", "priority": 0, "definition": {"max-length": 7}}
    changes = {
        f"vhosts/{vhost}": settings,
        f"queues/{vhost}/q": {"durable": True},
        f"vhost-limits/{vhost}/max-queues": {"value": 1},
        f"user-limits/{user}/max-connections": {"value": 5},
        f"operator-policies/{vhost}/cap": cap,
        f"topic-permissions/{vhost}/{user}": {"exchange": "amq.topic", "write": "^own$", "read": ""},
    }
    for path, body in changes.items():
        assert cluster.status("PUT", path, body) < 300, path
    file = exported(cluster, fresh)
    assert {each["component"] for each in file["parameters"]} == {"vhost-limits", "operator_policy"}
    cluster.delete_vhost(fresh)
    cluster.delete_user(fresh)

    load(cluster, file)
    shown = cluster.get(f"vhosts/{vhost}")
    assert [shown[name] for name in settings] == ["billing", ["a"], "quorum"]
    assert [each["type"] for each in cluster.get(f"queues/{vhost}")] == ["quorum"]
    assert cluster.get(f"vhost-limits/{vhost}")[0]["value"] == {"max-queues": 1}
    assert cluster.get(f"user-limits/{user}")[0]["value"] == {"max-connections": 5}
    assert cluster.get(f"operator-policies/{vhost}") == [{"vhost": vhost, "name": "cap", **cap}]
    client = visit(3)
    client.confirm_delivery()
    client.queue("q")
    client.publish("amq.topic", "own", "allowed")
    with channel_closed(403, Basic.Publish):
        client.publish("amq.topic", "other", "refused")


def test_a_binary_binding_argument_survives_an_export(cluster, fresh, visit):
    client = visit()
    client.confirm_delivery()
    client.queue("q")
    headers = {"key": b"\x00binary"}
    client.queue_bind("q", "amq.headers", arguments=headers)
    file = exported(cluster, fresh)
    client.queue_delete("q")
    load(cluster, {name: file[name] for name in ("queues", "bindings")})
    assert client.offer("amq.headers", "", headers=headers) == "acked"
    assert client.offer("amq.headers", "", headers={"key": b"other"}) == "returned"
