"""Waiting for a condition, never for a fixed time."""

import time
from collections.abc import Callable

# Seconds. Only a failing scenario waits this long.
PATIENCE = 15.0


def eventually(observe: Callable[[], object], expected: object = True, patience: float = PATIENCE) -> None:
    """Polls `observe` until it returns `expected`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + patience
    while (seen := observe()) != expected:
        assert time.monotonic() < deadline, f"still {seen!r} after {patience} s; expected {expected!r}"
        time.sleep(0.01)


def throughout(seconds: float, observe: Callable[[], object], expected: object = True) -> None:
    """Checks that `observe` keeps returning `expected`: the only way to show that a timer does not fire."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        seen = observe()
        assert seen == expected, f"became {seen!r}; expected it to stay {expected!r}"
        time.sleep(0.02)
