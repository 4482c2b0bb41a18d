"""A stomp.py client whose calls wait for their answers."""

import queue
from typing import Any

import stomp

from support.cluster import Login, Node, unique
from support.waiting import PATIENCE

VERSIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}


class Stomper:
    def __init__(self, node: Node, login: Login, version: str = "1.2", **options: Any) -> None:
        self.version = version
        self.messages: queue.Queue[Any] = queue.Queue()
        # CONNECTED, RECEIPT and ERROR frames.
        self.answers: queue.Queue[Any] = queue.Queue()
        self.heartbeats = 0
        self.connection = VERSIONS[version]([(node.host, node.port)], auto_decode=False, **options)
        self.connection.set_listener("", self)
        self.connection.transport.vhost = login.vhost
        self.connection.connect(login.user, login.password, headers={"host": login.vhost})
        self.greeting = self.answer()

    def on_message(self, frame: Any) -> None:
        self.messages.put(frame)

    def on_receipt(self, frame: Any) -> None:
        self.answers.put(frame)

    on_connected = on_error = on_receipt

    def on_heartbeat(self) -> None:
        self.heartbeats += 1

    def answer(self) -> Any:
        return self.answers.get(timeout=PATIENCE)

    def tell(self, command: str, headers: dict[str, Any], body: str | bytes = "") -> None:
        self.connection.send_frame(command, headers | ({"content-length": len(body)} if body else {}), body)

    def ask(self, command: str, body: str | bytes = "", **headers: Any) -> str:
        """Returns "done", or the error's summary. `auto_delete` stands for `auto-delete`."""
        receipt = unique("receipt")
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.tell(command, named | {"receipt": receipt}, body)
        answer = self.answer()
        if answer.cmd == "ERROR":
            return str(answer.headers["message"])
        assert answer.headers["receipt-id"] == receipt
        return "done"

    def send(self, destination: str, *bodies: str | bytes, **headers: Any) -> None:
        for body in bodies:
            assert self.ask("SEND", body, destination=destination, **headers) == "done"

    def subscribe(self, destination: str, id: str = "0", **headers: Any) -> None:
        assert self.ask("SUBSCRIBE", destination=destination, id=id, **headers) == "done"

    def settle(self, message: Any, command: str = "ACK", **headers: Any) -> str:
        if self.version == "1.2":
            return self.ask(command, id=message.headers["ack"], **headers)
        return self.ask(command, message_id=message.headers["message-id"], **headers)

    def receive(self) -> Any:
        return self.messages.get(timeout=PATIENCE)

    def texts(self, count: int) -> list[str]:
        return [self.receive().body.decode() for _ in range(count)]

    def drop(self) -> None:
        self.connection.transport.disconnect_socket()
