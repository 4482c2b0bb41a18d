"""What a vhost says of itself, its limits, and its operator policies."""

import pytest
from pika.exceptions import AMQPConnectionError
from pika.spec import Queue

from support.closes import channel_closed, connection_closed
from support.differences import differs
from support.waiting import eventually


def can_connect(visit, node):
    try:
        visit(node)
    except AMQPConnectionError as error:
        if "530" not in repr(error):
            raise
        return False
    return True


def test_a_description_and_tags_read_back(cluster, fresh):
    path = f"vhosts/{fresh.vhost}"
    assert (
        cluster.status("PUT", path, {"description": "billing", "tags": "blue,test", "tracing": False}) == 204
    )
    shown = cluster.get(path)
    assert [shown[name] for name in ("description", "tags", "tracing")] == [
        "billing",
        ["blue", "test"],
        False,
    ]
    assert shown["metadata"] == {
        "description": "billing",
        "tags": ["blue", "test"],
        "default_queue_type": "classic",
    }
    assert set(shown["cluster_state"].values()) == {"running"}
    assert cluster.status("PUT", path, {"tracing": True}) == differs(
        "no-trace-exchange", postern=400, rabbitmq=204
    )


def test_a_default_queue_type_is_for_queues_that_can_have_it(cluster, fresh, visit):
    assert cluster.status("PUT", f"vhosts/{fresh.vhost}", {"default_queue_type": "quorum"}) == 204
    client = visit(2)
    client.queue("unstated")
    client.queue("unstated", queue_type="quorum")
    client.queue("stated", queue_type="classic")
    client.queue_declare("exclusive", exclusive=True)
    assert cluster.status("PUT", f"queues/{fresh.vhost}/put", {"durable": True}) == 201
    types = {each["name"]: each["type"] for each in cluster.get(f"queues/{fresh.vhost}")}
    assert types == {"unstated": "quorum", "stated": "classic", "exclusive": "classic", "put": "quorum"}
    assert cluster.status("PUT", f"vhosts/{fresh.vhost}", {}) == 204
    assert cluster.get(f"vhosts/{fresh.vhost}")["default_queue_type"] == "classic"


def test_a_protected_vhost_is_not_deleted(cluster, fresh):
    path = f"vhosts/{fresh.vhost}"
    assert cluster.status("POST", f"{path}/deletion/protection") == 204
    assert (cluster.status("DELETE", path), cluster.get(path)["protected_from_deletion"]) == (412, True)
    assert [cluster.status("DELETE", each) for each in (f"{path}/deletion/protection", path)] == [204, 204]


@pytest.mark.parametrize("kind", ["vhost", "user"])
def test_connections_are_limited_over_the_whole_cluster(cluster, fresh, visit, kind):
    name = getattr(fresh, kind)
    path = f"{kind}-limits/{name}"
    first = visit(1)
    assert cluster.status("PUT", f"{path}/max-connections", {"value": 2}) == 204
    assert cluster.status("PUT", f"{path}/max-sockets", {"value": 2}) == 400
    assert cluster.get(path) == [{kind: name, "value": {"max-connections": 2}}]
    assert [can_connect(visit, node) for node in (2, 3, 1)] == [True, False, False]
    first.connection.close()
    eventually(lambda: can_connect(visit, 3))
    assert cluster.status("PUT", f"{path}/max-connections", {"value": -1}) == 204
    assert can_connect(visit, 1)
    assert cluster.status("DELETE", f"{path}/max-connections") == 204


def test_a_users_channels_are_limited_over_the_whole_cluster(cluster, fresh, visit):
    assert cluster.status("PUT", f"user-limits/{fresh.user}/max-channels", {"value": 3}) == 204
    assert cluster.get(f"users/{fresh.user}")["limits"] == {"max-channels": 3}
    first, second = visit(1), visit(2)
    first.another_channel()
    with connection_closed(530, None):
        second.another_channel()
    eventually(lambda: len(cluster.get(f"vhosts/{fresh.vhost}/connections")), 1)
    first.another_channel()


def test_a_vhosts_queues_are_limited(cluster, fresh, visit):
    assert cluster.status("PUT", f"vhost-limits/{fresh.vhost}/max-queues", {"value": 1}) == 204
    client = visit(2)
    client.queue("first")
    client.queue("first")
    with channel_closed(406, Queue.Declare, "limit"):
        client.queue("second")
    assert cluster.status("PUT", f"queues/{fresh.vhost}/second", {"durable": True}) == 400
    parameter = {
        "component": "vhost-limits",
        "vhost": fresh.vhost,
        "name": "limits",
        "value": {"max-queues": 1},
    }
    assert cluster.get(f"parameters/vhost-limits/{fresh.vhost}") == [parameter]


def test_an_operator_policy_caps_arguments_and_policies(cluster, fresh, visit):
    client = visit(2)
    client.confirm_delivery()
    client.queue("q", max_length=4)
    client.send("q", "1", "2", "3", "4")
    cluster.put_policy(fresh, "q", {"max-length": 3, "message-ttl": 60000})
    path = f"operator-policies/{fresh.vhost}/cap"
    policy = {
        "pattern": "^(?!amq)q",
        "apply-to": "queues",
        "priority": 1,
        "definition": {"max-length": 2, "message-ttl": 90000},
    }
    assert cluster.status("PUT", path, policy) == 201
    assert cluster.get(path) == {"vhost": fresh.vhost, "name": "cap", **policy}
    client.await_ready("q", 2)

    def policies():
        shown = cluster.get(f"queues/{fresh.vhost}/q")
        return [shown.get(name) for name in ("policy", "operator_policy", "effective_policy_definition")]

    eventually(policies, ["q", "cap", {"max-length": 2, "message-ttl": 60000}])
    assert cluster.status("PUT", path, policy | {"definition": {"dead-letter-exchange": "x"}}) == 400
    cluster.add_user(fresh, tags="policymaker")
    assert cluster.status("DELETE", path, login=fresh) == differs(
        "forbidden-status", postern=403, rabbitmq=401
    )
    assert [cluster.status("DELETE", path) for _ in range(2)] == [204, 404]
    eventually(lambda: policies()[2], {"max-length": 3, "message-ttl": 60000})
