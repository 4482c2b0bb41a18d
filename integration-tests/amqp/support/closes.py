"""Checks on channel.close and connection.close."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pika
import pytest
from pika.exceptions import AMQPChannelError, AMQPConnectionError
from pika.spec import Channel, Connection

NAMES = {
    320: "CONNECTION_FORCED",
    403: "ACCESS_REFUSED",
    404: "NOT_FOUND",
    405: "RESOURCE_LOCKED",
    406: "PRECONDITION_FAILED",
    501: "FRAME_ERROR",
    502: "SYNTAX_ERROR",
    503: "COMMAND_INVALID",
    504: "CHANNEL_ERROR",
    505: "UNEXPECTED_FRAME",
    530: "NOT_ALLOWED",
    540: "NOT_IMPLEMENTED",
    541: "INTERNAL_ERROR",
}

_received: list[Any] = []


class RecordingConnection(pika.SelectConnection):
    """Keeps each close, because pika's exceptions leave out the class and method ids."""

    def _process_frame(self, frame_value: Any) -> None:
        if isinstance(getattr(frame_value, "method", None), Channel.Close | Connection.Close):
            _received.append(frame_value.method)
        super()._process_frame(frame_value)


def check_close(close: Any, code: int, method: Any, words: str = "") -> None:
    """`method` is the pika class of the method at fault, or None where the ids must be 0."""
    __tracebackhide__ = True
    ids = divmod(method.INDEX, 1 << 16) if method else (0, 0)
    assert (close.reply_code, close.class_id, close.method_id) == (code, *ids), close.reply_text
    assert close.reply_text.startswith(f"{NAMES[code]} - ")
    assert words in close.reply_text


@contextmanager
def _closed(kind: type, code: int, method: Any, words: str) -> Iterator[None]:
    __tracebackhide__ = True
    _received.clear()
    with pytest.raises((AMQPChannelError, AMQPConnectionError)) as raised:
        yield
    assert [type(close) for close in _received] == [kind], repr(raised.value)
    check_close(_received[0], code, method, words)


def channel_closed(code: int, method: Any, words: str = "") -> AbstractContextManager[None]:
    """The block must make the broker close the channel, and only that."""
    return _closed(Channel.Close, code, method, words)


def connection_closed(code: int, method: Any, words: str = "") -> AbstractContextManager[None]:
    """The block must make the broker close the connection."""
    return _closed(Connection.Close, code, method, words)
