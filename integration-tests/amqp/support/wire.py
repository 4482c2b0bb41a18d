"""A connection driven frame by frame, for what pika hides or will not send."""

import socket
import struct
from dataclasses import dataclass
from typing import Any

from pika import spec
from pika.spec import Basic, Channel, Connection

from support import frames
from support.closes import NAMES, check_close
from support.cluster import Login, Node
from support.waiting import PATIENCE

CAPABILITIES = {"authentication_failure_close": True, "consumer_cancel_notify": True}


@dataclass
class Frame:
    kind: int
    channel: int
    payload: bytes

    def method(self) -> Any:
        assert self.kind == frames.METHOD, self
        decoded: Any = spec.methods[int.from_bytes(self.payload[:4], "big")]()
        decoded.decode(self.payload, 4)
        return decoded


@dataclass
class Content:
    properties: bytes
    pieces: list[bytes]

    @property
    def body(self) -> bytes:
        return b"".join(self.pieces)


class Wire:
    def __init__(self, node: Node, login: Login) -> None:
        self.login = login
        self.socket = socket.create_connection((node.host, node.port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def drop(self) -> None:
        self.input.close()
        self.socket.close()

    def write(self, *pieces: bytes) -> None:
        self.socket.sendall(b"".join(pieces))

    def send(self, method: Any, channel: int = 1) -> None:
        self.write(frames.method(method, channel))

    def read(self) -> Frame | None:
        """The next frame, or None once the broker has closed the socket."""
        try:
            start = self.input.read(7)
        except ConnectionResetError:
            return None
        if not start:
            return None
        kind, channel, size = struct.unpack(">BHI", start)
        received = Frame(kind, channel, self.input.read(size))
        assert self.input.read(1) == b"\xce"
        return received

    def next_frame(self) -> Frame:
        received = self.read()
        assert received, "the broker closed the socket"
        return received

    def next_method(self) -> Any:
        return self.next_frame().method()

    def expect(self, kind: type, channel: int = 1) -> Any:
        __tracebackhide__ = True
        received = self.next_frame()
        method = received.method()
        assert (type(method), received.channel) == (kind, channel), method
        return method

    def call(self, method: Any, channel: int = 1) -> Any:
        """Sends a method and reads its -ok."""
        __tracebackhide__ = True
        self.send(method, channel)
        reply = self.next_frame()
        assert (reply.method().NAME, reply.channel) == (method.NAME + "Ok", channel), reply.method()
        return reply.method()

    def content(self) -> Content:
        header = self.next_frame()
        assert header.kind == frames.HEADER, header
        missing = int.from_bytes(header.payload[4:12], "big")
        pieces = []
        while missing:
            piece = self.next_frame()
            assert piece.kind == frames.BODY, piece
            pieces.append(piece.payload)
            missing -= len(piece.payload)
        return Content(header.payload[12:], pieces)

    def get(self, queue: str) -> Content:
        self.call(Basic.Get(queue=queue, no_ack=True))
        return self.content()

    def greet(self) -> Any:
        self.write(frames.PROTOCOL_HEADER)
        return self.expect(Connection.Start, 0)

    def offer_password(self, capabilities: dict[str, bool] = CAPABILITIES) -> None:
        response = f"\0{self.login.user}\0{self.login.password}"
        self.send(Connection.StartOk({"capabilities": capabilities}, "PLAIN", response), 0)

    def tune(self, channel_max: int = 2047, frame_max: int = 131072, heartbeat: int = 0) -> None:
        self.expect(Connection.Tune, 0)
        self.send(Connection.TuneOk(channel_max, frame_max, heartbeat), 0)

    def enter_vhost(self) -> None:
        self.call(Connection.Open(self.login.vhost), 0)

    def open(self, capabilities: dict[str, bool] = CAPABILITIES, **tuning: int) -> "Wire":
        """The whole handshake, and channel 1."""
        self.greet()
        self.offer_password(capabilities)
        self.tune(**tuning)
        self.enter_vhost()
        self.call(Channel.Open())
        return self

    def expect_channel_close(self, code: int, method: Any, words: str = "") -> None:
        """Answers the close too, as RabbitMQ may hold the channel's deliveries until then."""
        __tracebackhide__ = True
        check_close(self.expect(Channel.Close), code, method, words)
        self.write(frames.raw_method(Channel.CloseOk.INDEX, b""))

    def expect_connection_close(self, code: int, method: Any) -> None:
        __tracebackhide__ = True
        check_close(self.expect(Connection.Close, 0), code, method)

    def outcome(self) -> int | str:
        """How the broker answers: the code of a close, the name of another method, or "dropped"."""
        received = self.read()
        if not received:
            return "dropped"
        method = received.method()
        if isinstance(method, Connection.Close | Channel.Close):
            code = int(method.reply_code or 0)
            assert str(method.reply_text).startswith(NAMES[code]), method
            return code
        return str(method.NAME)
