"""A message from each protocol reaches each, with its body and its headers."""

import base64

from proton import Message

from support.cluster import Login
from support.differences import differs
from support.own_protocols import Native, http

# The form in which HTTP keeps a header.
HEADER = "X-Mq-From"
BODY = bytes(range(256))


def test_from_every_protocol_to_every_other(connect, proton, device, stomper, root):
    login, key = Login("/"), f"{root}.news"
    pika = connect(1, login)
    queues = {
        name: pika.bound_queue("amq.topic", key, expires=60_000)
        for name in ("amqp", "amqp1", "native", "http")
    }
    pika.confirm_delivery()
    link = proton(3, login).create_receiver(f"/queues/{queues['amqp1']}")
    subscriber, stomp = device(3, login), stomper(3, login)
    subscriber.subscribe(f"{root}/news")
    stomp.subscribe(f"/topic/{key}")

    senders = {
        "amqp": lambda name: pika.publish("amq.topic", key, BODY, headers={HEADER: name}),
        "amqp1": lambda name: (
            proton(2, login)
            .create_sender(f"/exchanges/amq.topic/{key}")
            .send(Message(body=BODY, inferred=True, properties={HEADER: name}))
        ),
        "mqtt": lambda name: device(2, login).publish(f"{root}/news", BODY, UserProperty=[(HEADER, name)]),
        "stomp": lambda name: stomper(2, login).send(f"/topic/{key}", BODY, **{HEADER: name}),
        "native": lambda name: Native(2).ask(
            "PUBLISH",
            exchangeName="amq.topic",
            routingKey=key,
            headers={HEADER: name},
            message=base64.b64encode(BODY).decode(),
            bodyEncoding="base64",
        ),
        "http": lambda name: http(
            2, f"/api/exchanges/amq.topic/publish?routing_key={key}", BODY, {HEADER: name}
        ),
    }

    def from_native():
        client = Native(3)
        client.ask("CONSUME", queueName=queues["native"])
        event = client.read()["payload"]
        client.ask("ACK", deliveryTag=event["deliveryTag"])
        client.ask("CANCEL", consumerTag=event["consumerTag"])
        return base64.b64decode(event["body"]), event["headers"]

    receivers = {
        "amqp": lambda: ((got := pika.get(queues["amqp"], auto_ack=True)).body, got.headers),
        "amqp1": lambda: (bytes((got := link.receive()).body), got.properties),
        "mqtt": lambda: ((got := subscriber.receive()).payload, dict(got.properties.UserProperty)),
        "stomp": lambda: ((got := stomp.receive()).body, got.headers),
        "native": from_native,
        "http": lambda: (
            base64.b64decode(
                (got := http(3, f"/consume/{queues['http']}?timeout=15s&auto_ack=true"))["payload"]
            ),
            got["headers"],
        ),
    }
    protocols = list(senders)[: differs("more-protocols", postern=6, rabbitmq=4)]
    for sender in protocols:
        senders[sender](sender)
        for receiver in protocols:
            body, headers = receivers[receiver]()
            assert (body, headers.get(HEADER)) == (BODY, sender), f"from {sender} to {receiver}"
