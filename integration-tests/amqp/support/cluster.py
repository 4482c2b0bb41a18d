"""The broker under test, as the environment describes it."""

import base64
import http.client
import json
import os
import uuid
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from support.waiting import PATIENCE

JSON = "application/json"


def required(variable: str) -> str:
    value = os.environ.get(variable)
    if not value:
        raise ValueError(f"{variable} is not set")
    return value


def broker_name() -> str:
    name = required("AMQP_BROKER")
    if name not in ("postern", "rabbitmq"):
        raise ValueError(f"AMQP_BROKER is {name!r}; it must be postern or rabbitmq")
    return name


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class Login:
    vhost: str
    user: str = "guest"
    password: str = "guest"


@dataclass(frozen=True)
class Node:
    host: str
    port: int

    def url(self, login: Login) -> str:
        return f"amqp://{login.user}:{login.password}@{self.host}:{self.port}/{quote(login.vhost, safe='')}"


def nodes_in(variable: str) -> dict[int, Node]:
    addresses = [address.rpartition(":") for address in required(variable).split(",")]
    if len(addresses) != 3:
        raise ValueError(f"{variable} must be host:port,host:port,host:port")
    return {number: Node(host, int(port)) for number, (host, _, port) in enumerate(addresses, start=1)}


@dataclass(frozen=True)
class Cluster:
    nodes: dict[int, Node]
    management: str

    @staticmethod
    def from_environment() -> "Cluster":
        return Cluster(nodes_in("AMQP_NODES"), urlsplit(required("AMQP_MANAGEMENT")).netloc)

    def add_vhost(self) -> Login:
        login = Login(unique("vhost"))
        self._call("PUT", f"vhosts/{login.vhost}")
        self.grant(login)
        return login

    def delete_vhost(self, login: Login) -> None:
        self._call("DELETE", f"vhosts/{login.vhost}")

    def add_user(self, login: Login, tags: str = "") -> None:
        self._call("PUT", f"users/{login.user}", password=login.password, tags=tags)

    def delete_user(self, login: Login) -> None:
        self._call("DELETE", f"users/{login.user}")

    def grant(self, login: Login, configure: str = ".*", write: str = ".*", read: str = ".*") -> None:
        path = f"permissions/{login.vhost}/{login.user}"
        self._call("PUT", path, configure=configure, write=write, read=read)

    def revoke(self, login: Login) -> None:
        self._call("DELETE", f"permissions/{login.vhost}/{login.user}")

    def put_policy(self, login: Login, queue: str, definition: dict[str, object]) -> None:
        self._call("PUT", f"policies/{login.vhost}/{queue}", pattern=f"^{queue}$", definition=definition)

    def api(
        self, method: str, path: str, body: object = None, login: Login | None = None, kind: str = JSON
    ) -> tuple[int, Any]:
        """The status and the JSON of the management API's answer. A body of bytes is sent as it is."""
        login = login or Login("")
        pair = base64.b64encode(f"{login.user}:{login.password}".encode()).decode()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = http.client.HTTPConnection(self.management, timeout=PATIENCE)
        try:
            connection.request(
                method, f"/api/{path}", data, {"Authorization": f"Basic {pair}", "Content-Type": kind}
            )
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")
        finally:
            connection.close()

    def status(self, method: str, path: str, body: object = None, login: Login | None = None) -> int:
        return self.api(method, path, body, login)[0]

    def get(self, path: str) -> Any:
        status, answer = self.api("GET", path)
        assert status == 200, f"GET {path}: {status} {answer}"
        return answer

    def _call(self, method: str, path: str, **body: object) -> None:
        status, answer = self.api(method, path, body if method == "PUT" else None)
        assert status in (201, 204), f"{method} {path}: {status} {answer}"
