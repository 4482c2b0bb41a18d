"""RabbitMQ's own client for AMQP 1.0, which also declares over the protocol."""

import pytest
import rabbitmq_amqp_python_client as rabbit
from rabbitmq_amqp_python_client import AddressHelper, Message, OutcomeState
from rabbitmq_amqp_python_client.qpid.proton.utils import SendException

from support.cluster import unique
from support.differences import differs
from support.waiting import eventually


@pytest.fixture
def dial(cluster, guest, names):
    environments = []

    def dial(node):
        environments.append(rabbit.Environment(uri=cluster.nodes[node].url(guest)))
        connection = environments[-1].connection()
        connection.dial()
        return connection

    yield dial
    for each in environments:
        each.close()


class Collector(rabbit.AMQPMessagingHandler):
    def __init__(self, count, verdict="accept"):
        super().__init__()
        self.count, self.verdict, self.bodies = count, verdict, []

    def on_amqp_message(self, event):
        self.bodies.append(bytes(event.message.body).decode())
        if self.verdict:
            getattr(self.delivery_context, self.verdict)(event)


def consume(connection, queue, count, verdict="accept", options=None):
    collector = Collector(count, verdict)
    consumer = connection.consumer(AddressHelper.queue_address(queue), collector, options)
    consumer._conn.wait(lambda: len(collector.bodies) >= count, 15)
    consumer.close()
    return collector.bodies


def publish(connection, address, *bodies, **fields):
    publisher = connection.publisher(address)
    outcomes = [publisher.publish(Message(body=body.encode(), **fields)).remote_state for body in bodies]
    publisher.close()
    return outcomes


@pytest.mark.parametrize("kind", [rabbit.ClassicQueueSpecification, rabbit.QuorumQueueSpecification])
def test_it_declares_binds_publishes_consumes_and_deletes(dial, owner, kind):
    exchange, queue, management = unique("a x/"), unique("a q/"), dial(1).management()
    management.declare_exchange(
        rabbit.ExchangeSpecification(exchange, exchange_type=rabbit.ExchangeType.topic)
    )
    management.declare_queue(kind(name=queue, max_len=10))
    binding = rabbit.ExchangeToQueueBindingSpecification(exchange, queue, "a.*")
    management.bind(binding)
    address = AddressHelper.exchange_address(exchange, "a.b")
    assert publish(dial(2), address, "one", "two") == [OutcomeState.ACCEPTED] * 2
    eventually(lambda: management.queue_info(queue).message_count, 2)
    info = management.queue_info(queue)
    assert (info.name, info.is_durable, info.arguments["x-max-length"]) == (queue, True, 10)
    assert consume(dial(3), queue, 2) == ["one", "two"]

    publish(dial(2), address, "purged")
    assert management.purge_queue(queue) == 1
    management.unbind(binding)
    with pytest.raises(SendException):
        publish(dial(2), address, "unroutable")
    with pytest.raises(rabbit.ValidationCodeException):
        management.declare_queue(kind(name=queue, max_len=11))
    management.delete_queue(queue)
    management.delete_exchange(exchange)
    assert (owner.has_queue(queue), owner.has_exchange(exchange)) == (False, False)


def test_it_discards_to_a_dead_letter_exchange_that_is_bound_to_another(dial, owner, names):
    first, second, management = owner.exchange("fanout"), owner.exchange("fanout"), dial(1).management()
    queue, dead = names.queue(), owner.bound_queue(second)
    management.declare_queue(rabbit.QuorumQueueSpecification(name=queue, dead_letter_exchange=first))
    management.bind(rabbit.ExchangeToExchangeBindingSpecification(first, second, "k"))
    publish(dial(2), AddressHelper.queue_address(queue), "bad")
    assert consume(dial(3), queue, 1, "discard") == ["bad"]
    assert owner.get(dead).headers["x-death"][0]["reason"] == "rejected"


def test_it_reads_a_stream_from_an_offset_and_through_filters(dial, names):
    stream, connection = names.queue(), dial(1)
    connection.management().declare_queue(rabbit.StreamSpecification(name=stream))
    for color in ("red", "blue", "red"):
        publish(
            connection,
            AddressHelper.queue_address(stream),
            color,
            subject=color,
            application_properties={"color": color},
        )

    def read(count, start=rabbit.OffsetSpecification.first, **filters):
        options = rabbit.StreamConsumerOptions(start, rabbit.StreamFilterOptions(**filters))
        return consume(dial(3), stream, count, options=options)

    assert read(2, 1) == ["blue", "red"]
    assert read(2, application_properties={"color": "red"}) == ["red", "red"]
    assert read(1, message_properties=rabbit.MessageProperties(subject="&p:bl")) == ["blue"]
    try:
        selected = read(1, sql="color = 'blue'")
    except Exception as refusal:
        selected = "there is no filter" in str(refusal)
    assert selected == differs("amqp1-sql-filter", postern=True, rabbitmq=["blue"])


def test_it_gets_a_direct_reply(dial):
    collector, options = (
        Collector(1, None),
        rabbit.ConsumerOptions(rabbit.ConsumerSettleStrategy.DirectReplyTo),
    )
    connection = dial(3)
    asker = connection.consumer(None, collector, options)
    # RabbitMQ drops a reply that comes before the link's credit.
    connection.management().delete_queue(unique("none"))
    assert publish(dial(2), asker.address, "answer") == [OutcomeState.ACCEPTED]
    asker._conn.wait(lambda: collector.bodies == ["answer"], 15)
