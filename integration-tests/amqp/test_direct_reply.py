"""Direct reply-to: the caller is on node 3, its requests on node 1 and the responder on node 2."""

import pytest
from pika.spec import Basic, Queue

from support.closes import channel_closed
from support.differences import differs
from support.waiting import eventually

REPLY_TO = "amq.rabbitmq.reply-to"


@pytest.fixture
def replies(consumer):
    return consumer.subscribe(REPLY_TO, auto_ack=True)


@pytest.fixture
def address(queue, publisher, consumer, replies):
    """The reply address, as the responder reads it from a request."""
    consumer.send(queue, "request", reply_to=REPLY_TO)
    return publisher.get(queue, auto_ack=True).properties.reply_to


def test_replies_reach_the_caller(publisher, replies, address):
    assert address.startswith(REPLY_TO + ".")
    publisher.send(address, "first", "second", correlation_id="7")
    first, second = replies.take(2)
    assert (first.text, second.text, first.properties.correlation_id) == ("first", "second", "7")
    assert vars(first.method) == vars(Basic.Deliver(replies.tag, 1, False, "", address))


def test_each_channel_has_its_own_address(queue, publisher, consumer, replies, address):
    other = consumer.another_channel()
    other_replies = other.subscribe(REPLY_TO, auto_ack=True)
    other.send(queue, "request", reply_to=REPLY_TO)
    publisher.send(publisher.get(queue).properties.reply_to, "theirs")
    publisher.send(address, "ours")
    assert (replies.next().text, other_replies.next().text) == ("ours", "theirs")


@pytest.mark.parametrize("passive", [True, False])
def test_the_pseudo_queue_can_be_declared(consumer, passive):
    reply = consumer.queue_declare(REPLY_TO, passive=passive).method
    assert (reply.queue, reply.message_count, reply.consumer_count) == (REPLY_TO, 0, 1)


def test_declaring_an_address_tells_whether_the_caller_waits(publisher, consumer, replies, address):
    reply = publisher.queue_declare(address).method
    assert (reply.queue, reply.message_count, reply.consumer_count) == (address, 0, 1)
    consumer.basic_cancel(replies.tag)
    with channel_closed(404, Queue.Declare):
        publisher.queue_declare(address)


def test_an_address_ends_with_its_connection(publisher, consumer, address):
    consumer.connection.close()
    eventually(lambda: publisher.has_queue(address), False)


def test_a_mandatory_reply_is_not_returned(publisher, consumer, replies, address):
    assert publisher.offer("", address, "reply") == "acked"
    assert replies.next().text == "reply"
    consumer.basic_cancel(replies.tag)
    assert publisher.offer("", address, "too late") == "acked"


def test_a_new_consumer_has_a_new_address(queue, publisher, consumer, replies, address):
    consumer.basic_cancel(replies.tag)
    again = consumer.subscribe(REPLY_TO, auto_ack=True)
    consumer.send(queue, "request", reply_to=REPLY_TO)
    publisher.send(address, "stale")
    publisher.send(publisher.get(queue).properties.reply_to, "fresh")
    assert again.next().text == "fresh"


def test_a_made_up_address_leads_nowhere(publisher, wire):
    assert publisher.offer("", REPLY_TO) == "returned"
    assert publisher.offer("", REPLY_TO + ".made-up") == "returned"
    wire.send(Queue.Declare(queue=REPLY_TO + ".made-up", passive=True))
    assert wire.outcome() == differs("close-with-cause", postern=404, rabbitmq=541)


def test_a_request_needs_a_reply_consumer_on_its_channel(queue, publisher):
    publisher.another_channel().subscribe(REPLY_TO, auto_ack=True)
    with channel_closed(406, Basic.Publish):
        publisher.send(queue, "request", reply_to=REPLY_TO)


def test_a_reply_consumer_cannot_ack(consumer):
    with channel_closed(406, Basic.Consume):
        consumer.subscribe(REPLY_TO)


def test_a_channel_has_one_reply_consumer(consumer, replies):
    with channel_closed(406, Basic.Consume):
        consumer.subscribe(REPLY_TO, auto_ack=True)


def test_replies_cannot_be_fetched(consumer, replies):
    with channel_closed(404, Basic.Get):
        consumer.poll(REPLY_TO)


def test_a_reply_can_be_copied_to_a_queue(owner, publisher, replies, address):
    copies = owner.queue()
    publisher.send(address, "reply", headers={"CC": [copies]})
    assert (replies.next().text, owner.drain(copies)) == ("reply", ["reply"])
