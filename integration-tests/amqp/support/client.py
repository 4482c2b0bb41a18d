"""A pika channel with a few shorthands. Everything else is pika's own method."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pika
from pika.exceptions import ChannelClosedByBroker, NackError, UnroutableError

from support.closes import RecordingConnection
from support.cluster import Login, Node, unique
from support.waiting import PATIENCE, eventually


@dataclass
class Message:
    method: Any
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self) -> int:
        return int(self.method.delivery_tag)

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def headers(self) -> dict[Any, Any]:
        return self.properties.headers or {}


def texts(messages: Iterable[Message]) -> list[str]:
    return [message.text for message in messages]


def x_arguments(**arguments: Any) -> dict[str, Any]:
    """`max_length=1` stands for `x-max-length`."""
    return {"x-" + name.replace("_", "-"): value for name, value in arguments.items()}


def dead_letter_to(queue: str) -> dict[str, str]:
    return {"dead_letter_exchange": "", "dead_letter_routing_key": queue}


@dataclass
class Names:
    """The queues and exchanges to delete after a scenario."""

    queues: list[str] = field(default_factory=list)
    exchanges: list[str] = field(default_factory=list)

    def queue(self, prefix: str = "queue") -> str:
        self.queues.append(unique(prefix))
        return self.queues[-1]

    def exchange(self, prefix: str = "exchange") -> str:
        self.exchanges.append(unique(prefix))
        return self.exchanges[-1]


class Client:
    def __init__(self, connection: pika.BlockingConnection, names: Names) -> None:
        self.connection = connection
        self.channel = connection.channel()
        self.names = names

    @staticmethod
    def connect(node: Node, login: Login, names: Names, **tuning: Any) -> "Client":
        credentials = pika.PlainCredentials(login.user, login.password)
        parameters = pika.ConnectionParameters(node.host, node.port, login.vhost, credentials, **tuning)
        # pika annotates this class as an instance.
        connection = pika.BlockingConnection(parameters, RecordingConnection)  # type: ignore[arg-type]
        return Client(connection, names)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.channel, name)

    def another_channel(self) -> "Client":
        return Client(self.connection, self.names)

    def queue(self, name: str = "", durable: bool = True, auto_delete: bool = False, **arguments: Any) -> str:
        """Declares a queue, by default under a new name."""
        name = name or self.names.queue()
        self.queue_declare(name, durable=durable, auto_delete=auto_delete, arguments=x_arguments(**arguments))
        return name

    def exchange(self, kind: str = "direct", **options: Any) -> str:
        """Declares an exchange under a new name."""
        name = self.names.exchange()
        self.exchange_declare(name, kind, **options)
        return name

    def bound_queue(self, exchange: str, key: str = "", binding: Any = None, **arguments: Any) -> str:
        queue = self.queue(**arguments)
        self.queue_bind(queue, exchange, key, binding)
        return queue

    def publish(self, exchange: str, key: str, body: str | bytes, **properties: Any) -> None:
        self.basic_publish(exchange, key, body, pika.BasicProperties(**properties))

    def send(self, queue: str, *bodies: str | bytes, **properties: Any) -> None:
        for body in bodies:
            self.publish("", queue, body, **properties)

    def offer(self, exchange: str, key: str, body: str = "", **properties: Any) -> str:
        """Publishes as mandatory on a channel with confirms: "acked", "returned" or "nacked"."""
        try:
            self.basic_publish(exchange, key, body, pika.BasicProperties(**properties), mandatory=True)
        except UnroutableError:
            return "returned"
        except NackError:
            return "nacked"
        return "acked"

    def poll(self, queue: str, auto_ack: bool = False) -> Message | None:
        method, properties, body = self.basic_get(queue, auto_ack)
        return Message(method, properties, body) if method else None

    def get(self, queue: str, auto_ack: bool = False) -> Message:
        """Repeats basic.get until there is a message."""
        deadline = time.monotonic() + PATIENCE
        while not (message := self.poll(queue, auto_ack)):
            assert time.monotonic() < deadline, f"{queue} stayed empty"
            time.sleep(0.01)
        return message

    def drain(self, queue: str) -> list[str]:
        """Removes the messages that are ready now."""
        return texts(iter(lambda: self.poll(queue, auto_ack=True), None))

    def subscribe(self, queue: str, prefetch: int | None = None, **options: Any) -> "Inbox":
        if prefetch is not None:
            self.basic_qos(prefetch_count=prefetch)
        return Inbox(self, queue, options)

    def ready(self, queue: str) -> int:
        return int(self.queue_declare(queue, passive=True).method.message_count)

    def consumers(self, queue: str) -> int:
        return int(self.queue_declare(queue, passive=True).method.consumer_count)

    def await_ready(self, queue: str, count: int) -> None:
        eventually(lambda: self.ready(queue), count)

    def has_queue(self, name: str) -> bool:
        return self._finds(lambda channel: channel.queue_declare(name, passive=True))

    def has_exchange(self, name: str) -> bool:
        return self._finds(lambda channel: channel.exchange_declare(name, passive=True))

    def _finds(self, declare: Callable[[Any], object]) -> bool:
        try:
            with self.connection.channel() as channel:
                declare(channel)
        except ChannelClosedByBroker as error:
            # 405: it exists, but is exclusive to another connection.
            if error.reply_code not in (404, 405):
                raise
            return bool(error.reply_code == 405)
        return True

    def round_trip(self) -> None:
        """Returns once the broker has read all that was sent, and runs the callbacks that are due."""
        self.exchange_declare("amq.direct", passive=True)
        self.connection.process_data_events()


class Inbox:
    """What one consumer has received and the scenario has not yet taken."""

    def __init__(self, client: Client, queue: str, options: dict[str, Any]) -> None:
        self._client = client
        self._messages: list[Message] = []
        self._cancelled: set[str] = set()
        client.add_on_cancel_callback(lambda frame: self._cancelled.add(frame.method.consumer_tag))
        self.tag = client.basic_consume(
            queue, lambda _, *delivery: self._messages.append(Message(*delivery)), **options
        )

    def waiting(self) -> int:
        self._client.round_trip()
        return len(self._messages)

    def take(self, count: int) -> list[Message]:
        deadline = time.monotonic() + PATIENCE
        while len(self._messages) < count:
            assert time.monotonic() < deadline, f"{len(self._messages)} of {count} messages arrived"
            self._client.connection.process_data_events(0.1)
        taken, self._messages = self._messages[:count], self._messages[count:]
        return taken

    def next(self) -> Message:
        return self.take(1)[0]

    def was_cancelled(self) -> bool:
        self._client.round_trip()
        return self.tag in self._cancelled
