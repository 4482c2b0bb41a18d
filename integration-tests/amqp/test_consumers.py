"""Who gets a queue's messages, and how a consumer ends."""

import pytest
from pika.spec import Basic, Queue

from support import frames
from support.client import texts
from support.closes import channel_closed
from support.differences import differs
from support.waiting import eventually


def test_a_delivery_names_its_consumer_and_route(owner, publisher, consumer, queue_type):
    queue = owner.bound_queue("amq.topic", "a.*", queue_type=queue_type)
    inbox = consumer.subscribe(queue, consumer_tag="mine")
    publisher.publish("amq.topic", "a.b", "body")
    assert vars(inbox.next().method) == vars(Basic.Deliver("mine", 1, False, "amq.topic", "a.b"))


def test_consume_ok_precedes_the_deliveries(queue, publisher, wire):
    publisher.send(queue, "waiting")
    tag = wire.call(Basic.Consume(queue=queue, no_local=True)).consumer_tag
    assert tag.startswith("amq.ctag-")
    assert wire.expect(Basic.Deliver).consumer_tag == tag


def test_a_tag_is_unique_on_its_channel(queue, wire):
    consume = Basic.Consume(queue=queue, consumer_tag="tag")
    wire.call(consume)
    wire.call(Basic.Cancel("tag"))
    wire.call(consume)
    wire.send(consume)
    wire.expect_connection_close(530, Basic.Consume)


def test_cancelling_an_unknown_tag_succeeds(wire):
    assert wire.call(Basic.Cancel("unknown")).consumer_tag == "unknown"


def test_consumers_take_turns(owner, publisher, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    inboxes = [client.subscribe(queue, consumer_tag="same") for client in (owner, publisher, consumer)]
    publisher.send(queue, *"abcdef")
    assert sorted(texts(inbox.take(2)) for inbox in inboxes) == [["a", "d"], ["b", "e"], ["c", "f"]]


def test_a_cancel_keeps_deliveries_unacked(owner, queue, publisher, consumer):
    publisher.send(queue, "acked", "requeued")
    inbox = consumer.subscribe(queue)
    acked, requeued = inbox.take(2)
    consumer.basic_cancel(inbox.tag)
    publisher.send(queue, "later")
    assert (owner.consumers(queue), owner.drain(queue)) == (0, ["later"])
    consumer.basic_ack(acked.tag)
    consumer.basic_reject(requeued.tag)
    assert owner.get(queue).text == "requeued"


def test_deleting_a_queue_notifies_its_consumers(owner, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    inbox = consumer.subscribe(queue)
    owner.queue_delete(queue)
    eventually(inbox.was_cancelled)


def test_a_cancel_notification_needs_no_answer_and_frees_the_tag(owner, queue, wire):
    wire.call(Basic.Consume(queue=queue, consumer_tag="tag"))
    owner.queue_delete(queue)
    assert vars(wire.expect(Basic.Cancel)) == vars(Basic.Cancel("tag", nowait=True))
    wire.call(Basic.Consume(queue=owner.queue(), consumer_tag="tag"))


def test_only_a_client_that_asked_is_notified(owner, queue, consumer, dial):
    wire = dial(3).open(capabilities={})
    wire.call(Basic.Consume(queue=queue))
    witness = consumer.subscribe(queue)
    owner.queue_delete(queue)
    eventually(witness.was_cancelled)
    wire.send(Basic.Qos())
    assert wire.outcome() == "Basic.QosOk"


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
def test_an_exclusive_consumer_is_the_only_one(owner, queue, publisher, consumer, first, second):
    inbox = consumer.subscribe(queue, exclusive=first)
    with channel_closed(403, Basic.Consume, "exclusive"):
        owner.subscribe(queue, exclusive=second)
    consumer.basic_cancel(inbox.tag)
    successor = publisher.subscribe(queue, exclusive=second)
    publisher.send(queue, "body")
    assert successor.next().text == "body"


def test_an_exclusive_consumer_does_not_stop_a_get(queue, publisher, consumer):
    publisher.send(queue, "consumed", "got")
    consumer.subscribe(queue, prefetch=1, exclusive=True).next()
    assert publisher.drain(queue) == ["got"]


def test_an_exclusive_consumer_on_a_quorum_queue(owner, consumer, wire):
    queue = owner.queue(queue_type="quorum")
    consumer.subscribe(queue, exclusive=True)
    wire.send(Basic.Consume(queue=queue))
    assert wire.outcome() == differs("quorum-exclusive-consumer", postern=403, rabbitmq="Basic.ConsumeOk")


def test_a_higher_priority_is_served_until_it_is_full(owner, publisher, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    low = owner.subscribe(queue, arguments={"x-priority": -1})
    normal = publisher.subscribe(queue, prefetch=1)
    high = consumer.subscribe(queue, prefetch=2, arguments={"x-priority": 10})
    publisher.send(queue, *"abcde")
    assert [texts(high.take(2)), texts(normal.take(1)), texts(low.take(2))] == [["a", "b"], ["c"], ["d", "e"]]


def test_a_consumer_priority_must_be_an_integer(queue, consumer):
    with channel_closed(406, Basic.Consume):
        consumer.subscribe(queue, arguments={"x-priority": "high"})


def test_a_single_active_consumer_is_succeeded_in_order(owner, publisher, consumer, connect, queue_type):
    queue = owner.queue(queue_type=queue_type, single_active_consumer=True)
    second_client = connect(2)
    first, second, third = (client.subscribe(queue) for client in (consumer, second_client, owner))
    publisher.send(queue, *"abc")
    assert texts(first.take(3)) == list("abc")
    consumer.basic_ack(0, multiple=True)
    consumer.basic_cancel(first.tag)
    publisher.send(queue, "d", "e")
    assert texts(second.take(2)) == ["d", "e"]
    second_client.connection.close()
    assert texts(third.take(2)) == ["d", "e"]


def test_a_full_active_consumer_is_not_relieved(owner, publisher, consumer):
    queue = owner.queue(single_active_consumer=True)
    active, standby = consumer.subscribe(queue, prefetch=1), owner.subscribe(queue)
    publisher.send(queue, "a", "b")
    consumer.basic_ack(active.next().tag)
    assert (active.next().text, standby.waiting()) == ("b", 0)
    assert publisher.consumers(queue) == 2


def test_a_single_active_consumer_cannot_be_exclusive(owner, consumer):
    queue = owner.queue(single_active_consumer=True)
    with channel_closed(403, Basic.Consume, "exclusive"):
        consumer.subscribe(queue, exclusive=True)


@pytest.mark.parametrize("taking", [Basic.Consume, Basic.Get], ids=["consume", "get"])
def test_a_consumer_timeout_closes_the_channel(owner, publisher, consumer, wire, taking):
    queue = owner.queue(consumer_timeout=300)
    publisher.send(queue, "body")
    wire.call(taking(queue=queue))
    if taking is Basic.Consume:
        wire.expect(Basic.Deliver)
    wire.content()
    wire.expect_channel_close(406, None)
    assert consumer.get(queue).method.redelivered


def test_a_consumer_timeout_spares_a_consumer_that_acks(owner, publisher, consumer, wire):
    queue = owner.queue(consumer_timeout=1000)
    inbox = consumer.subscribe(queue, prefetch=1)
    publisher.send(queue, "acked")
    consumer.basic_ack(inbox.next().tag)
    # A later delivery that does time out shows that the first one's time has passed.
    clock = wire.call(Queue.Declare(exclusive=True, arguments={"x-consumer-timeout": 1000})).queue
    publisher.send(clock, "held")
    wire.call(Basic.Get(queue=clock))
    wire.content()
    wire.expect_channel_close(406, None)
    publisher.send(queue, "next")
    assert inbox.next().text == "next"


def test_a_cancel_in_mid_flow_keeps_the_order_and_flags_nothing(owner, publisher, consumer, dial):
    queue = owner.queue(single_active_consumer=True)
    leaver = dial(2).open()
    tag = leaver.call(Basic.Consume(queue=queue, no_ack=True)).consumer_tag
    successor = consumer.subscribe(queue, auto_ack=True)
    bodies = [f"{number:30000}" for number in range(400)]
    publisher.send(queue, *bodies)
    leaver.send(Basic.Cancel(tag))
    seen = []
    while isinstance(leaver.next_method(), Basic.Deliver):
        seen.append(leaver.content().body.decode())
    rest = successor.take(len(bodies) - len(seen))
    assert [int(body) for body in seen + texts(rest)] == list(range(len(bodies)))
    assert not any(message.method.redelivered for message in rest)


def test_a_worker_can_publish_while_large_deliveries_wait(owner, publisher, dial):
    jobs, results = owner.queue(), owner.queue()
    body = bytes(8 << 20)
    publisher.send(jobs, body, body, body)
    worker = dial(3).open()
    worker.call(Basic.Consume(queue=jobs))
    worker.expect(Basic.Deliver)
    pieces = [frames.frame(frames.BODY, bytes(1 << 16))] * 128
    for _ in range(3):
        worker.write(frames.method(Basic.Publish(routing_key=results)), frames.header(len(body)), *pieces)
    owner.await_ready(results, 3)


@pytest.mark.parametrize("is_returned", [False, True])
def test_a_new_consumer_gets_what_is_ready_in_one_burst(owner, publisher, consumer, wire, is_returned):
    queue = owner.queue(max_priority=5)
    for body, priority in [("low", 1), ("high", 5), ("last", 1)]:
        publisher.send(queue, body, priority=priority)
    if is_returned:
        consumer.basic_reject(consumer.get(queue).tag)
        consumer.await_ready(queue, 3)
    wire.call(Basic.Consume(queue=queue, consumer_tag="hasty"))
    bodies = []
    while isinstance(wire.next_method(), Basic.Deliver):
        bodies.append(wire.content().body)
        if len(bodies) == 1:
            wire.send(Basic.Cancel("hasty"))
    assert bodies == [b"high", b"low", b"last"]
