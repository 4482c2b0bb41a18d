"""MQTT's sessions and wills, from one node to another."""

import time

import pytest

from support.device import V3_1_1, V5
from support.waiting import eventually


def has_queue(cluster, login, client):
    return cluster.status("GET", f"queues/{login.vhost}/mqtt-subscription-{client.id}qos1") == 200


@pytest.mark.parametrize("version", [V3_1_1, V5], ids=["3.1.1", "5"])
def test_a_session_carries_on_at_another_node(device, root, version):
    first = device(1, lasting=True, version=version, manual_ack=True)
    first.subscribe(f"{root}/#")
    writer = device(2)
    for text in ("acked", "held"):
        writer.publish(root, text)
    first.client.ack(first.receive().mid, 1)
    assert first.texts(1) == ["held"]
    first.disconnect()
    writer.publish(root, "while away")

    second = device(3, id=first.id, lasting=True, version=version)
    writer.publish(root, "live")
    assert (first.has_session, second.has_session) == (False, True)
    assert second.texts(3) == ["held", "while away", "live"]
    second.disconnect()

    writer.publish(root, "discarded")
    third = device(2, id=first.id, version=version)
    assert (third.has_session, writer.publish(root, "unheard")) == (False, "No matching subscribers")


def test_a_second_login_ends_the_first_and_publishes_its_will(device, root):
    watcher = device(2)
    watcher.subscribe(root)
    first = device(1, will=(root, "taken over", 1, False))
    device(3, id=first.id)
    first.ending()
    assert watcher.texts(1) == ["taken over"]


def test_a_will_is_published_only_without_a_disconnect(device, root):
    watcher = device(2)
    watcher.subscribe(root)
    orderly = device(1, will=(root, "orderly", 1, False))
    orderly.disconnect()
    device(3, id=orderly.id, will=(root, "vanished", 1, False)).vanish()
    assert watcher.texts(1) == ["vanished"]


def test_a_delayed_will_waits_and_is_dropped_if_its_client_comes_back(device, root, owner):
    watcher = device(2)
    watcher.subscribe(root)
    back = device(1, lasting=True, will=(root, "came back", 1, False), will_delay=4)
    back.subscribe(f"{root}/own")
    back.vanish()
    eventually(lambda: owner.consumers(f"mqtt-subscription-{back.id}qos1"), 0)
    device(3, id=back.id, lasting=True)
    away = device(1, lasting=True, will=(root, "stayed away", 1, False), will_delay=5)
    away.subscribe(f"{root}/own")
    start = time.monotonic()
    away.vanish()
    assert watcher.texts(1) == ["stayed away"]
    assert time.monotonic() - start >= 4.9


def test_a_session_ends_with_its_connection_or_at_its_expiry(device, root, cluster, guest):
    clean, brief = device(1), device(2, lasting=True, connect={"SessionExpiryInterval": 1})
    for client in (clean, brief):
        client.subscribe(root)
        eventually(lambda client=client: has_queue(cluster, guest, client))
        client.disconnect()
        eventually(lambda client=client: has_queue(cluster, guest, client), False)
        assert not device(3, id=client.id, lasting=True).has_session


def test_the_expiry_is_capped_and_an_empty_id_is_assigned(device):
    client = device(1, id="", connect={"SessionExpiryInterval": 0xFFFFFFFF})
    assert client.granted.SessionExpiryInterval == 86_400
    assert client.granted.AssignedClientIdentifier


def test_deleting_its_queue_ends_a_session(device, root, cluster, guest):
    client = device(1, lasting=True)
    client.subscribe(root)
    assert cluster.status("DELETE", f"queues/{guest.vhost}/mqtt-subscription-{client.id}qos1") == 204
    client.ending()
    assert not device(2, id=client.id, lasting=True).has_session


def test_a_queue_that_came_with_imported_definitions_is_a_session(device, root, owner, publisher):
    queue = f"mqtt-subscription-{root}qos1"
    owner.queue_declare(queue, durable=True)
    owner.queue_bind(queue, "amq.topic", f"{root}.*")
    device(2).publish(f"{root}/a", "kept")
    client = device(3, id=root, lasting=True)
    assert (client.has_session, client.texts(1)) == (True, ["kept"])


def test_qos_0_waits_for_a_lasting_session_too(device, root):
    client = device(1, lasting=True)
    client.subscribe(root)
    client.disconnect()
    writer = device(2)
    for qos in (0, 1):
        writer.publish(root, f"qos {qos}", qos)
    assert device(3, id=client.id, lasting=True).texts(2) == ["qos 0", "qos 1"]
