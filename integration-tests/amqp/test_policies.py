"""Policies on live queues."""

from support.waiting import eventually


def test_a_limit_and_a_dead_letter_target_are_added(cluster, guest, owner, publisher):
    queue, dead = owner.queue(), owner.queue()
    publisher.send(queue, "1", "2", "3")
    definition = {"max-length": 1, "dead-letter-exchange": "", "dead-letter-routing-key": dead}
    cluster.put_policy(guest, queue, definition)
    owner.await_ready(dead, 2)
    assert (owner.drain(dead), owner.drain(queue)) == (["1", "2"], ["3"])


def test_the_lower_of_two_limits_counts(cluster, guest, owner, publisher):
    queue = owner.queue(max_length=2, max_length_bytes=100)
    publisher.send(queue, "123", "456")
    cluster.put_policy(guest, queue, {"max-length": 100, "max-length-bytes": 4})
    owner.await_ready(queue, 1)
    publisher.send(queue, "a", "b", "c")
    assert owner.drain(queue) == ["b", "c"]


def test_a_new_ttl_spares_what_is_there(cluster, guest, owner, publisher):
    queue = owner.queue()
    publisher.send(queue, "dropped", "old")
    cluster.put_policy(guest, queue, {"message-ttl": 1, "max-length": 1})
    owner.await_ready(queue, 1)
    assert owner.drain(queue) == ["old"]
    publisher.send(queue, "new")
    eventually(lambda: owner.ready(queue), 0)
