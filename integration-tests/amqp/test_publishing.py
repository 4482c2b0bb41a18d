"""Confirms, returns and order."""

from pika.spec import Basic, Confirm

from support import frames
from support.client import texts


def confirms(wire, count):
    """The answer to each of the first `count` publishes. None may be answered twice."""
    answers = {}
    while len(answers) < count:
        answer = wire.next_method()
        assert answer.delivery_tag not in answers
        first = 1 if answer.multiple else answer.delivery_tag
        for tag in range(first, answer.delivery_tag + 1):
            answers.setdefault(tag, answer.NAME)
    return [answers[tag] for tag in range(1, count + 1)]


def test_every_publish_is_confirmed_once(owner, wire, consumer, queue_type):
    queue = owner.queue(queue_type=queue_type)
    wire.call(Confirm.Select())
    wire.write(*(frames.publish(key, b"body") for key in [queue, queue, "nowhere"] * 100))
    assert confirms(wire, 300) == ["Basic.Ack"] * 300
    consumer.await_ready(queue, 200)


def test_confirms_count_from_the_first_select(queue, wire):
    wire.write(frames.publish(queue, b"before"))
    for tag in (1, 2):
        wire.call(Confirm.Select())
        wire.write(frames.publish(queue, b"after"))
        assert wire.expect(Basic.Ack).delivery_tag == tag


def test_acks_and_nacks_do_not_cover_each_other(owner, queue, wire):
    full = owner.queue(max_length=0, overflow="reject-publish")
    wire.call(Confirm.Select())
    wire.write(*(frames.publish(key, b"body") for key in [queue, full] * 50))
    assert confirms(wire, 100) == ["Basic.Ack", "Basic.Nack"] * 50


def test_the_return_precedes_the_ack(wire):
    properties = frames.with_headers(frames.table({"kept": b"t\x01"}))
    wire.call(Confirm.Select())
    wire.write(frames.publish("nowhere", b"body", properties, exchange="amq.direct", mandatory=True))
    returned = wire.expect(Basic.Return)
    assert vars(returned) == vars(Basic.Return(312, "NO_ROUTE", "amq.direct", "nowhere"))
    content = wire.content()
    assert (content.properties, content.body) == (properties, b"body")
    assert wire.expect(Basic.Ack).delivery_tag == 1


def test_only_unroutable_mandatory_messages_return(queue, wire):
    wire.write(
        frames.publish("nowhere", b"dropped"),
        frames.publish(queue, b"routed", mandatory=True),
        frames.publish("nowhere", b"returned", mandatory=True),
    )
    wire.expect(Basic.Return)
    assert wire.content().body == b"returned"


def test_a_publish_to_a_missing_exchange_keeps_what_preceded_it(queue, wire, consumer):
    wire.write(frames.publish(queue, b"before"), frames.publish(queue, b"lost", exchange="missing"))
    wire.expect_channel_close(404, Basic.Publish)
    assert consumer.get(queue).text == "before"


def test_a_channel_sees_its_own_unconfirmed_publish(queue, connect):
    client = connect(2)
    for number in range(10):
        client.send(queue, str(number))
        assert client.drain(queue) == [str(number)]


def test_one_channels_order_holds_through_any_route(owner, queue, connect, consumer):
    alone, shared, front = (owner.exchange("fanout") for _ in range(3))
    owner.queue_bind(queue, alone)
    owner.queue_bind(queue, shared)
    consumer.bound_queue(shared)
    owner.exchange_bind(shared, front)
    inbox = consumer.subscribe(queue, auto_ack=True)
    bodies = [str(number) for number in range(400)]
    client = connect(2)
    for number, body in enumerate(bodies):
        client.publish(("", shared, alone, front)[number % 4], queue, body, delivery_mode=1 + number % 2)
    assert texts(inbox.take(400)) == bodies
