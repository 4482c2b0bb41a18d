"""Just enough of the native protocol and of HTTP messaging to pass a message on, in vhost `/`."""

import base64
import json
import socket
from typing import Any
from urllib.request import Request, urlopen

from support.cluster import nodes_in
from support.waiting import PATIENCE


class Native:
    def __init__(self, number: int) -> None:
        node = nodes_in("NATIVE_NODES")[number]
        self.stream = socket.create_connection((node.host, node.port), PATIENCE).makefile("rwb")
        self.ask("CONNECT", clientName="scenarios")
        self.ask("AUTH", username="guest", password="guest")

    def ask(self, command: str, **payload: object) -> None:
        frame = json.dumps(
            {"version": 1, "type": "COMMAND", "command": command, "requestId": "1", "payload": payload}
        ).encode()
        self.stream.write(len(frame).to_bytes(4) + frame)
        self.stream.flush()
        answer = self.read()
        assert answer["success"], answer

    def read(self) -> Any:
        return json.loads(self.stream.read(int.from_bytes(self.stream.read(4))))


def http(number: int, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Any:
    node, login = nodes_in("HTTP_NODES")[number], base64.b64encode(b"guest:guest").decode()
    request = Request(
        f"http://{node.host}:{node.port}{path}", body, {"Authorization": f"Basic {login}"} | (headers or {})
    )
    with urlopen(request, timeout=PATIENCE) as answer:
        return json.load(answer)
