"""The management API's requests as real clients spell them, and the values that they get."""

import json
from urllib.parse import quote

import pytest

from support.differences import differs
from support.waiting import eventually


def fields(shown, *names):
    return {name: shown.get(name) for name in names}


def test_a_path_may_end_with_a_slash(cluster, fresh):
    assert cluster.status("PUT", f"queues/{fresh.vhost}/q/", {"durable": True}) == 201
    for path in [
        "vhosts",
        "users",
        "queues",
        f"queues/{fresh.vhost}",
        f"queues/{fresh.vhost}/q",
        "nodes",
        "overview",
    ]:
        assert cluster.status("GET", f"{path}/") == 200, path
    page = cluster.get(f"queues/{fresh.vhost}/?page=1&page_size=10&columns=name")
    assert fields(page, "items", "page", "page_count") == {
        "items": [{"name": "q"}],
        "page": 1,
        "page_count": 1,
    }


def test_an_empty_type_is_the_default_one(cluster, fresh):
    assert cluster.status("PUT", f"queues/{fresh.vhost}/q", {"durable": True, "type": ""}) == 201
    assert cluster.get(f"queues/{fresh.vhost}/q")["type"] == "classic"


def test_columns_pick_fields_at_any_depth(cluster, fresh, visit):
    client = visit()
    client.subscribe(client.queue("q"), consumer_tag="tag")
    wanted = [{"consumer_tag": "tag", "queue": {"name": "q"}}]
    eventually(
        lambda: cluster.get(f"consumers/{fresh.vhost}?columns=consumer_tag,queue.name,unknown"), wanted
    )
    assert cluster.get(f"queues/{fresh.vhost}/q?columns=name%2Cdurable") == {"name": "q", "durable": True}
    assert {"name": "amq.topic"} in cluster.get(f"exchanges/{fresh.vhost}?columns=name")
    assert {"name": "q", "vhost": fresh.vhost} in cluster.get("queues/detailed?columns=name,vhost")


@pytest.mark.parametrize(
    ("count", "payloads"), [(0, []), (1, ["a"]), (5000, ["a", "b"]), ("9999999999", ["a", "b"])]
)
def test_a_get_may_ask_for_any_number(cluster, fresh, visit, count, payloads):
    visit().queue("q")
    for exchange, payload in [("amq.default", "a"), ("", "b")]:
        message = {"routing_key": "q", "payload": payload, "payload_encoding": "string", "properties": {}}
        status, answer = cluster.api("POST", f"exchanges/{fresh.vhost}/{exchange}/publish", message)
        assert (status, answer["routed"]) == (200, True)
    request = {"count": count, "encoding": "auto", "ackmode": "ack_requeue_true"}
    status, got = cluster.api("POST", f"queues/{fresh.vhost}/q/get", request)
    assert (status, [each["payload"] for each in got]) == (200, payloads)


@pytest.mark.parametrize(
    ("key", "listed"), [("order.#", "order.%23"), ("*.a b/é", "%2A.a+b%2F%C3%A9"), ("", "~")]
)
def test_a_binding_is_found_however_its_key_is_escaped(cluster, fresh, visit, key, listed):
    visit().queue("q")
    between = f"bindings/{fresh.vhost}/e/amq.topic/q/q"
    assert cluster.status("POST", between, {"routing_key": key}) == 201
    assert [each["properties_key"] for each in cluster.get(between)] == [listed]
    for spelling in [quote(listed, safe=""), quote(key, safe="") or "~"]:
        assert cluster.get(f"{between}/{spelling}")["routing_key"] == key
    assert cluster.status("DELETE", f"{between}/{quote(key, safe='') or '~'}") == 204
    assert cluster.get(between) == []


def test_names_are_read_however_they_are_escaped(cluster, fresh, visit):
    visit().queue("a+b/c%d e")
    for spelling in ["a%2Bb%2Fc%25d%20e", "a+b%2fc%25d%20e", "%61%2b%62%2fc%25d%20e"]:
        assert cluster.get(f"queues/{fresh.vhost}/{spelling}")["name"] == "a+b/c%d e"


def test_definitions_may_be_a_form_upload(cluster, fresh):
    queue = {"name": "q", "vhost": fresh.vhost, "durable": True, "auto_delete": False, "arguments": {}}
    heading = 'Content-Disposition: form-data; name="file"; filename="d.json"'
    form = f"--cut\r\n{heading}\r\n\r\n{json.dumps({'queues': [queue]})}\r\n"
    kind = "multipart/form-data; boundary=cut"
    status, _ = cluster.api("POST", "definitions", f"{form}--cut--\r\n".encode(), kind=kind)
    assert status == differs("import-report", postern=200, rabbitmq=204)
    assert cluster.status("GET", f"queues/{fresh.vhost}/q") == 200


def test_a_delivery_limit_counts_redeliveries(cluster, fresh, visit):
    client = visit()
    for name, more in [("plain", {}), ("five", {"delivery_limit": 5}), ("lifted", {})]:
        client.queue(name, queue_type="quorum", **more)
    cluster.put_policy(fresh, "lifted", {"delivery-limit": -1})

    def limits():
        return [
            cluster.get(f"queues/{fresh.vhost}/{name}").get("delivery_limit")
            for name in ("plain", "five", "lifted")
        ]

    eventually(limits, [20, 5, "unlimited"])


def test_consumers_channels_and_connections_are_shown_as_they_are(cluster, fresh, visit):
    first, second = visit(2), visit(3)
    first.queue("single", single_active_consumer=True)
    first.queue("plain")
    first.subscribe("single", prefetch=7, consumer_tag="active")
    second.subscribe("single", consumer_tag="standby")
    second.subscribe("plain", consumer_tag="ranked", auto_ack=True, arguments={"x-priority": 3})

    def consumers():
        names = ["active", "activity_status", "ack_required", "prefetch_count", "arguments"]
        return {
            each["consumer_tag"]: [each[name] for name in names]
            for each in cluster.get(f"consumers/{fresh.vhost}")
        }

    wanted = {
        "active": [True, "single_active", True, 7, {}],
        "standby": [False, "waiting", True, 0, {}],
        "ranked": [True, "up", False, 0, {"x-priority": 3}],
    }
    eventually(consumers, wanted)
    visit().basic_qos(prefetch_count=9)
    eventually(
        lambda: sorted(
            each.get("prefetch_count", -1) for each in cluster.get(f"vhosts/{fresh.vhost}/channels")
        ),
        [0, 7, 9],
    )
    connection = cluster.get(f"vhosts/{fresh.vhost}/connections")[0]
    wanted = {
        "user": fresh.user,
        "ssl": False,
        "auth_mechanism": "PLAIN",
        "frame_max": 131072,
        "protocol": "AMQP 0-9-1",
    }
    assert fields(connection, *wanted) == wanted
    assert connection["client_properties"]["capabilities"]["publisher_confirms"] is True


def test_unroutable_publishes_are_counted(cluster, fresh, visit):
    client = visit(2)
    client.confirm_delivery()
    for _ in range(2):
        client.publish("amq.direct", "nowhere", "dropped")
    assert client.offer("amq.direct", "nowhere") == "returned"

    def counts():
        stats = cluster.get(f"vhosts/{fresh.vhost}").get("message_stats", {})
        return fields(stats, "drop_unroutable", "return_unroutable")

    eventually(counts, {"drop_unroutable": 2, "return_unroutable": 1})
    eventually(lambda: cluster.get("overview")["message_stats"]["drop_unroutable"] >= 2)


def test_what_frameworks_check_at_their_start(cluster, visit):
    version = visit().connection._impl.server_properties["version"]
    overview = cluster.get("overview")
    assert version.startswith("4.2.")
    assert overview["rabbitmq_version"] == version == cluster.get("version")
    assert overview["disable_stats"] is False
    states = {flag["name"]: flag["state"] for flag in cluster.get("feature-flags")}
    assert fields(states, "stream_queue", "quorum_queue") == {
        "stream_queue": "enabled",
        "quorum_queue": "enabled",
    }
    assert [
        cluster.status("PUT", f"feature-flags/{name}/enable", {}) for name in ("stream_queue", "none")
    ] == [204, 400]


@pytest.mark.parametrize(
    "check",
    [
        "metadata-store/initialized",
        "metadata-store/initialized/with-data",
        "certificate-expiration/1/months",
        "protocol-listener/amqp,http",
        "quorum-queues-without-elected-leaders/all-vhosts/",
        "quorum-queues-without-elected-leaders/vhost/%2F/pattern/%5Eq",
        "reached-target-cluster-size",
    ],
)
def test_a_health_check_passes(cluster, check):
    eventually(lambda: cluster.api("GET", f"health/checks/{check}")[1].get("status"), "ok")


def test_a_global_parameter_keeps_its_value(cluster, fresh):
    path, parameter = f"global-parameters/{fresh.vhost}", {"name": fresh.vhost, "value": {"a": [1, "b"]}}
    assert [cluster.status("PUT", path, parameter) for _ in range(2)] == [201, 204]
    assert cluster.get(path) == parameter
    assert parameter in cluster.get("definitions")["global_parameters"]
    assert [cluster.status("DELETE", path) for _ in range(2)] == [204, 404]


def test_the_cluster_can_be_named(cluster, visit):
    assert cluster.status("PUT", "cluster-name", {"name": "billing"}) == 204
    assert cluster.get("cluster-name") == {"name": "billing"}
    assert visit(3).connection._impl.server_properties["cluster_name"] == "billing"
