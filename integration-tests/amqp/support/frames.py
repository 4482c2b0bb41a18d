"""Frames and field tables as bytes, including those that no client would send."""

import struct
from typing import Any

from pika.spec import Basic

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
NO_PROPERTIES = b"\x00\x00"


def frame(kind: int, payload: bytes, channel: int = 1) -> bytes:
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def raw_method(index: int, arguments: bytes, channel: int = 1) -> bytes:
    """`index` is the class id and the method id, 16 bits each."""
    return frame(METHOD, struct.pack(">I", index) + arguments, channel)


def method(value: Any, channel: int = 1) -> bytes:
    return raw_method(value.INDEX, b"".join(value.encode()), channel)


def header(size: int, properties: bytes = NO_PROPERTIES, channel: int = 1, class_id: int = 60) -> bytes:
    return frame(HEADER, struct.pack(">HHQ", class_id, 0, size) + properties, channel)


def publish(key: str, body: bytes, properties: bytes = NO_PROPERTIES, **options: Any) -> bytes:
    """A whole publish on channel 1, with the body in one frame."""
    start = method(Basic.Publish(routing_key=key, **options)) + header(len(body), properties)
    return start + frame(BODY, body) if body else start


def short(value: bytes) -> bytes:
    return bytes([len(value)]) + value


def long(value: bytes) -> bytes:
    return struct.pack(">I", len(value)) + value


def fields(entries: dict[str, bytes]) -> bytes:
    """A table's entries without its length. Each value begins with its type letter."""
    return b"".join(short(name.encode()) + value for name, value in entries.items())


def table(entries: dict[str, bytes]) -> bytes:
    return long(fields(entries))


def nested_table(depth: int) -> bytes:
    """`depth` tables, each but the last holding the next."""
    nested = table({})
    for _ in range(depth - 1):
        nested = table({"n": b"F" + nested})
    return nested


def with_headers(headers: bytes) -> bytes:
    """Properties that hold only this table."""
    return b"\x20\x00" + headers
